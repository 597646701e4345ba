package jobs

import "strings"

jobs: "feed-triage": {
	description: "Ask which of the feed's items are worth reading"
	run: ["sh", "ask.sh"]
	needs: ["fetch-feed/items.json"]
	answer: schema: close({
		picks!: [...close({
			title!: string
			url!:   =~"^https?://"
			why!:   strings.MaxRunes(300)
		})]
	})
}
