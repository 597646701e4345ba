package policy

effects: "customer-mail": {
	kind: "sends_email"
	hosts: ["smtp.example.com:587"]
	secrets: ["SMTP_PASSWORD"]
}
