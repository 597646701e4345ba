package mail

// #Jobs makes the two jobs of one category.
#Jobs: {
	category: string
	jobs: "draft-\(category)": {
		description: "Draft the replies to \(category)"
		run: ["sh", "../../lib/mail/draft.sh"]
		sources: ["lib/mail/draft.sh"]
		needs: ["classify/\(category).txt"]
		env: CATEGORY: category
		outputs: "replies.txt": {}
	}
	jobs: "send-\(category)": {
		description: "Mail the replies to \(category)"
		run: ["sh", "../../lib/mail/send.sh"]
		sources: ["lib/mail/send.sh"]
		needs: ["draft-\(category)"]
		effects: ["support-mail"]
		approval: "content"
		env: {CATEGORY: category, SMTP_HOST: "smtp.example.com:587", MAIL_FROM: "support@example.com"}
		outputs: "answered.txt": {}
	}
}
