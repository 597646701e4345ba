package policy

effects: "{{name}}": {
	kind: "sends_email"
	hosts: ["smtp.example.com:587"]
	secrets: ["SMTP_PASSWORD"]
}
