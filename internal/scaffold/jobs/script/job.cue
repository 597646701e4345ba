package jobs

import "github.com/sluice-ci/sluice/schema"

jobs: schema.#Jobs

// With no schedule, fresh or needs, it runs only when named.
jobs: "{{name}}": {
	run: ["sh", "run.sh"]
	outputs: "result.txt": {}
}
