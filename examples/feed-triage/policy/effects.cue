package policy

effects: "read-feed": {
	kind: "external_api"
	hosts: ["news.example.com:443"]
	reversible: true
	outbound:   false
}

effects: "team-mail": {
	kind: "sends_email"
	hosts: ["smtp.example.com:587"]
	secrets: ["SMTP_PASSWORD"]
}
