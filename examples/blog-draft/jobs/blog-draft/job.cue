package jobs

jobs: "blog-draft": {
	description: "Gather the notes into a draft post, for a person to edit and merge"
	run: ["sh", "draft.sh"]
	fresh: "7d"
	reads: ["notes/*.md"]
	proposes: paths: ["posts/*.md"]
	checks: [{run: ["grep", "-q", "^## ", "../../posts/whats-new.md"]}]
}
