package jobs

jobs: "write-digest": {
	description: "Turn the picks into a mail"
	run: ["sh", "write.sh"]
	needs: ["feed-triage/answer"]
	outputs: "mail.txt": {}
}

jobs: "send-digest": {
	description: "Mail the digest, once a person has read it"
	run: ["sh", "send.sh"]
	needs: ["write-digest/mail.txt"]
	effects: ["team-mail"]
	approval: "content"
	env: SERVER: "smtp.example.com:587"
}
