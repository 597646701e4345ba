package policy

effects: "support-mail": {
	kind: "sends_email"
	hosts: ["smtp.example.com:587"]
	secrets: ["SMTP_PASSWORD"]
	maxPerDay: 50
}

neverGraduate: ["send-complaints"]
