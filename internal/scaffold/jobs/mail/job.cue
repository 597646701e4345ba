package jobs

import "github.com/sluice-ci/sluice/schema"

jobs: schema.#Jobs

// It is due at once and then weekly, and waits for a grant: sluice approve {{name}}
jobs: "{{name}}": {
	run: ["sh", "run.sh"]
	fresh: "7d"
	effects: ["{{name}}"]
	env: {
		SMTP_SERVER: "smtp.example.com:587" // also in the policy
		MAIL_FROM:   "sender@example.com"
		MAIL_TO:     "reader@example.com"
	}
}
