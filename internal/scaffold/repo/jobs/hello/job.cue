package jobs

import "github.com/sluice-ci/sluice/schema"

jobs: schema.#Jobs

// It has no effects, so it needs no grant. It runs at once, and then daily.
jobs: hello: {
	description: "Show that runs work"
	run: ["sh", "run.sh"]
	fresh: "1d"
	outputs: "hello.txt": {}
}
