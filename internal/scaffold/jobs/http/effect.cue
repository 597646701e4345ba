package policy

effects: "{{name}}": {
	kind: "external_api"
	hosts: ["{{host}}"]
	// secrets: ["API_TOKEN"]
}
