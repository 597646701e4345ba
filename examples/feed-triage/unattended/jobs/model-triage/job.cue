package jobs

jobs: "model-triage": {
	description: "Have a model answer the handoff of feed-triage"
	run: ["sh", "judge.sh"]
	judges: "feed-triage"
	effects: ["ask-model"]
	env: {
		ENDPOINT: "https://model.example.com:443/v1/chat/completions"
		MODEL:    "your-model"
	}
}
