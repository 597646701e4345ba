package jobs

import "github.com/sluice-ci/sluice/schema"

jobs: schema.#Jobs

jobs: "{{name}}": {
	run: ["sh", "run.sh"]
	schedule: "0 9 * * mon"
	timezone: "UTC"
	outputs: "count.txt": {}
}
