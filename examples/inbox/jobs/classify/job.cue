package jobs

jobs: classify: {
	description: "Sort the inbox into categories"
	run: ["sh", "classify.sh"]
	fresh: "1h"
	reads: ["inbox/*.txt"]
	outputs: {"thanks.txt": {}, "complaints.txt": {}}
	pauseWhenIdle: "7d"
}
