package policy

// Asking twice does no harm, and reaches no person. The cap bounds the bill.
effects: "ask-model": {
	kind: "external_api"
	hosts: ["model.example.com:443"]
	secrets: ["MODEL_API_KEY"]
	reversible: true
	outbound:   false
	maxPerDay:  5
}
