package jobs

jobs: "delete-sessions": {
	description: "Delete exactly the sessions that were approved"
	run: ["sh", "delete.sh"]
	needs: ["plan-cleanup"]
	effects: ["delete-sessions"]
	approval: "content"
	sources: ["lib/db.sh"]
}
