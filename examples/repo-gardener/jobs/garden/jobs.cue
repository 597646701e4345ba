package jobs

// An ordinary job, whose output is a signal.
jobs: watch: {
	description: "Count the links in docs/ that lead nowhere"
	run: ["sh", "watch.sh"]
	fresh: "12h"
	reads: ["docs/**"]
	outputs: "signals.json": schema: broken: int & >=0
}

// An A: a check can prove it, so it runs unattended.
jobs: "fix-links": {
	description: "Turn each broken link into plain text"
	trigger: {signal: {output: "watch/signals.json", field: "broken"}, above: 0, priority: 65, weight: 10}
	run: ["sh", "fix-links.sh"]
	reads: ["docs/**"]
	proposes: paths: ["docs/*.md"]
	checks: [{run: ["sh", "links-ok.sh"]}]
}

// A B, though its score is high enough: nothing proves that it worked.
jobs: "list-chores": {
	description: "Publish the open chores, as long as they do not grow"
	trigger: {signal: {lines: "docs/chores.md", section: "Open", match: "^- \\[ \\]"}, above: 2, priority: 75}
	run: ["sh", "list-chores.sh"]
	reads: ["docs/chores.md"]
	outputs: {"chores.txt": {}, count: {}}
	// checks: [{exists: "chores.txt"}, {notIncreased: "count"}]
}

// The rest take judgment, so they only ask.
jobs: "review-decisions": {
	trigger: {signal: sinceChange: "docs/decisions.md", above: 30, priority: 45}
	ask: "The decisions log has not changed for a month. Is it still true?"
}
jobs: "triage-bugs": {
	trigger: {signal: issues: "bug", above: 10, priority: 41, weight: 1}
	ask: "More than ten bugs are open. Which of them matter?"
}
jobs: "repair-watch": {
	trigger: {signal: failing: "watch", priority: 60}
	ask: "The job that counts broken links is failing."
}
jobs: "revive-watch": {
	trigger: {signal: sinceSuccess: "watch", above: 7, priority: 50}
	ask: "Broken links have not been counted for a week."
}
