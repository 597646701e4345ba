package jobs

import "github.com/sluice-ci/sluice/schema"

jobs: schema.#Jobs

// It gathers facts and leaves the judgment to a person or an agent: see
// "sluice handoffs". Another job gets the answer with needs: ["{{name}}/answer"].
jobs: "{{name}}": {
	run: ["sh", "run.sh"]
	fresh: "7d"
	answer: schema: {keep: [...string]}
}
