package jobs

jobs: "plan-cleanup": {
	description: "List the sessions that are old enough to delete"
	run: ["sh", "plan.sh"]
	fresh: "7d"
	effects: ["read-sessions"]
	sources: ["lib/db.sh"]
	outputs: "sessions.txt": {}
}
