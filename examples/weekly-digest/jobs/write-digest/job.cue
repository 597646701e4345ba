package jobs

jobs: "write-digest": {
	description: "Collect the week's notes into one mail"
	run: ["sh", "write.sh"]
	schedule: "0 9 * * 1"
	timezone: "Europe/Berlin"
	reads: ["news/*.md"]
	outputs: "mail.txt": {}
	checks: [{run: ["sh", "-c", "grep -q '^- ' \"$SLUICE_OUT/mail.txt\""]}]
}
