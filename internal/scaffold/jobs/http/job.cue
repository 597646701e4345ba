package jobs

import "github.com/sluice-ci/sluice/schema"

jobs: schema.#Jobs

// It is due at once and then daily, and waits for a grant: sluice approve {{name}}
jobs: "{{name}}": {
	run: ["sh", "run.sh"]
	fresh: "1d"
	effects: ["{{name}}"]
	env: URL: "{{url}}"
}
