package jobs

jobs: "send-digest": {
	description: "Mail the digest to customers"
	run: ["sh", "send.sh"]
	needs: ["write-digest"]
	effects: ["customer-mail"]
	env: {
		SMTP_HOST: "smtp.example.com:587"
		MAIL_FROM: "digest@example.com"
		MAIL_TO:   "customers@example.com"
	}
}
