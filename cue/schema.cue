// Package schema describes a Sluice config repo. Sluice always applies its own
// copy, so importing this one is optional; it serves editors and `cue vet`:
//
//	import "github.com/sluice-ci/sluice/schema"
//
//	jobs: schema.#Jobs // in a job directory
//	schema.#Policy     // in policy/; as an embedding, it lets unknown fields pass
//
// Defaults are attributes and not CUE defaults, so that a template can set its
// own. Rules that join several fields are checked by `sluice check`.
package schema

#Directory: {
	jobs!: #Jobs
}

#Jobs: {[#Name]: #Job}

#Job: {
	// The program and its arguments, never passed through a shell. Required, except in a template that has `ask`.
	run?: #Command
	// For people. Not part of the digest.
	description?: string
	// For people. Not part of the digest.
	owner?: string
	// Five-field cron by Debian's rules, or `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`.
	schedule?: string
	// The IANA time zone of the schedule.
	timezone?: string @default("UTC")
	// Whether missed slots run too. `all` is refused with an irreversible effect.
	catchUp?: "latest" | "all" @default("latest")
	// A slot is missed once it is later than this, and always once the next is due.
	lateness?: #Duration
	// Without a schedule, the job is due once its last result is this old. With one, a slot is skipped while the result is younger.
	fresh?: #Duration
	// Jobs, or `"job/output"`, whose latest success it receives. `"job/answer"` is the answer to that job's handoff.
	needs?: [...string]
	// `manual` runs only when named; `supervised` ends `gated`, for review.
	autonomy?: "autonomous" | "supervised" | "manual" @default("autonomous")
	// Names from the policy's catalogue. Any entry needs a grant.
	effects?: [...string]
	// `each-run` takes only single-use grants; `content` takes one for the exact input bytes. A job with effects downstream of an answer must state it.
	approval?: "session" | "each-run" | "content" @default("session")
	// Typed values, given to the job as JSON. Never secrets.
	inputs?: {...}
	// Plain environment variables. Never secrets, `SLUICE_*`, `PATH`, `HOME`, `TMPDIR` or `LANG`.
	env?: {[#Variable]: string}
	// Globs, from the repository's root, of further files that the job's code consists of.
	sources?: [...string]
	// Globs of repository data that it may read. Outside the digest, so refused together with `effects`.
	reads?: [...string]
	// The files that it must leave in `SLUICE_OUT`, by name or relative path. No part of a name starts with a dot.
	outputs?: {[string]: #Output}
	// Proof that it is done. Each check has exactly one field, and runs with no network and no secrets.
	checks?: [...#Check]
	// The time for one attempt. With effects, at most the policy's `runBudget`.
	timeout?: #Duration @default("10m")
	// Extra attempts after a failure that is marked retryable.
	retries?: int & >=0 & <=100 @default(1)
	// Failures in a row after which it waits for a person. By default 3 with an irreversible effect, and otherwise never.
	blockAfter?: #Count
	// Pauses the job once no person has acted in the repository for this long. `true` means `"7d"`.
	pauseWhenIdle?: "2d" | "7d" | "14d" | bool
	// What an answer to its handoffs must be.
	answer?: {
		// A CUE constraint on the answer.
		schema?: #Schema
	}
	// The job whose handoffs this one answers, in its implied output `answer`. A job has at most one judge.
	judges?: #Name
	// Lets it propose files in a pull request.
	proposes?: {
		// Globs of the paths that it may propose. Code, policy, decisions, workflows and owners are always protected.
		paths!: [string, ...string]
	}
	// Makes the job a template for the initiative cycle. A template has no `effects`, `schedule` or `fresh`.
	trigger?: #Trigger
	// What a template asks a person when it does not act alone.
	ask?: #Text
}

#Output: {
	// A CUE constraint on the file: on its text if the constraint is a string, on its YAML if it is named `.yaml` or `.yml`, and otherwise on its JSON.
	schema?: #Schema
	// Whether the job may leave it out.
	optional?: bool @default(false)
	// Whether the ledger holds it encrypted, to the approvers and the runner.
	private?: bool @default(false)
}

#Check: {
	// A program that must exit 0.
	run?: #Command
	// A file that the job must have left.
	exists?: #Text
	// A declared output whose number must not exceed that of the previous result.
	notIncreased?: #Text
}

#Trigger: {
	// What to observe: exactly one of `output`, `failing`, `sinceSuccess`, `sinceChange`, `issues` and `lines`.
	signal!: #Signal
	// The template is triggered while the signal exceeds this.
	above?: number @default(0)
	// The score is `priority + weight × (value − above)`, at most 100.
	priority!: #Score
	// What each unit over `above` adds to the score.
	weight?: number & >=0 @default(0)
}

#Signal: {
	// A number in a job's JSON output, named as `"job/output"`.
	output?: #Text
	// With `output`: the field that holds the number.
	field?: #Text
	// 1 while this job is failing, and otherwise 0.
	failing?: #Name
	// Days since this job last succeeded.
	sinceSuccess?: #Name
	// Days since this path last changed.
	sinceChange?: #Text
	// The count of open issues with this label.
	issues?: #Text
	// The count of lines in this file.
	lines?: #Text
	// With `lines`: count only under this Markdown heading.
	section?: #Text
	// With `lines`: count only those that match this regular expression.
	match?: #Text
}

#Policy: {
	// The people who may sign, review and merge decisions. No two share an id or a key.
	approvers?: {[#Person]: #Approver}
	// How many approvers a decision takes. By default two, or one where there is only one.
	quorum?: #Count
	// The public keys that sign the ledger. None may be an approver's.
	runnerKeys?: [...#RunnerKey]
	// The catalogue: every way in which a job may reach the world.
	effects?: {[#Name]: #Effect}
	// Accepts that everyone can read the ledger. Required on a public repository.
	publicLedger?: bool @default(false)
	// The lives of grants, which a policy can only shorten.
	lifetimes?: #Lifetimes @default({})
	// Absolute paths of further toolchains that jobs see, read-only.
	toolPaths?: [...#Text]
	// The limits of each job's sandbox.
	limits?: #Limits @default({})
	// The time for one run. No effect starts that could not end inside it.
	runBudget?: #Duration @default("5h30m")
	// How often generated workflows run to catch up on dropped ticks.
	tick?: #Duration @default("6h")
	// An HTTP or HTTPS address that each run calls, for an outside monitor.
	heartbeat?: #Text
	// Where notices go besides the managed issue: service URLs, or secrets that hold one.
	notify?: [...#Text | #SecretTarget]
	// A daily span, which may cross midnight, in which jobs wait and stay owed.
	quietHours?: #QuietHours
	// Verbatim sends in a row after which a content job may graduate.
	graduateAfter?: int & >=10 & <=1000000 @default(10)
	// Kinds, effects and jobs that never graduate, besides `moves_money` and `deletes_data`.
	neverGraduate?: [...#Name]
	// The cycle that scores templates.
	initiative?: #Initiative @default({})
}

#Approver: {
	// The forge's numeric user id.
	id!: int & >=1 & <=9007199254740991
	// Public keys, as SSH lines or cosign PEM. An approver without one can review and merge, but not sign.
	keys?: [...string]
}

#RunnerKey: {
	// An SSH public key.
	key!: string
	// Retires the key: the last ledger commit that it may have signed.
	lastCommit?: #Commit
}

#Effect: {
	// `sends_email` and `publishes` are always outbound and irreversible. `moves_money` and `deletes_data` are always irreversible and take only single-use grants.
	kind!: "sends_email" | "creates_issue" | "writes_db" | "external_api" | "modifies_file" | "publishes" | "moves_money" | "deletes_data"
	// The `host:port` pairs that it reaches. `*.example.com:443` matches subdomains; `*:443` is only for a job that holds no secret.
	hosts?: [...string]
	// The secrets that it holds. Never `SLUICE_*`, `GITHUB_*`, `ACTIONS_*`, `GH_TOKEN`, `GITEA_TOKEN`, `FORGEJO_TOKEN` or a variable that every job is given.
	secrets?: [...#Variable]
	// Whether it can be undone.
	reversible?: bool @default(false)
	// Whether it reaches another person.
	outbound?: bool @default(true)
	// Whether doing it twice with one `SLUICE_EFFECT_ID` is the same as doing it once.
	idempotent?: bool @default(false)
	// Whether a host that it names exactly may resolve to a private address.
	internal?: bool @default(false)
	// Starts in 24 hours, across all jobs. By default 20, or unlimited if it is reversible and inbound.
	maxPerDay?: #Count
	// Connections a day above which Sluice warns. It never blocks.
	budget?: #Count
}

#Lifetimes: {
	// A grant's life without `--ttl`.
	default?: #Duration @default("4h")
	// The longest window of grants without `--long`.
	window?: #Duration @default("23h")
	// The longest life with `--long`.
	long?: #Duration @default("30d")
	// The longest life with `--long` where all effects are reversible and inbound.
	inboundLong?: #Duration @default("90d")
	// The life of a single-use grant.
	singleUse?: #Duration @default("23h")
	// The longest life of a single-use grant with `--long`.
	singleUseLong?: #Duration @default("7d")
}

#Limits: {
	// Memory.
	memory?: #Size @default("4GiB")
	// Processes and threads.
	processes?: #Count @default(1024)
	// The size of outputs.
	output?: #Size @default("16MiB")
	// The size at which the log is cut.
	log?: #Size @default("4MiB")
}

#SecretTarget: {
	// The name of a secret that holds a service URL.
	secret!: #Variable
}

#QuietHours: {
	// When they begin.
	from!: #Clock
	// When they end.
	to!: #Clock
	// The IANA time zone of both.
	timezone?: string @default("UTC")
}

#Initiative: {
	// When a cycle starts. The default applies only without `fresh`.
	schedule?: string @default("0 6 * * *")
	// The IANA time zone of the schedule.
	timezone?: string @default("UTC")
	// As for a job: a cycle is due once the last is this old.
	fresh?: #Duration
	// A template with `run` and a check acts alone above this score. Higher than `askAbove`.
	actAbove?: #Score @default(70)
	// Any other template asks a person above this score.
	askAbove?: #Score @default(40)
	// Template issues open at once.
	maxOpenIssues?: int & >=0 & <=1000 @default(3)
	// Unattended runs in one cycle.
	maxActs?: int & >=0 & <=1000 @default(1)
	// How long a template stays silent after a person closes its issue.
	cooldown?: #Duration @default("7d")
}

#Name:     =~"^[a-z0-9_][a-z0-9_-]{0,63}$"              @want("a name of up to 64 lower-case letters, digits, - and _, with no - first")
#Person:   =~"^[\\pL\\pN_][\\pL\\pM\\pN_.@ -]*$"        @want("a name of letters, digits, spaces and _ . @ -")
#Variable: =~"^[A-Za-z_][A-Za-z0-9_]*$"                 @want("a variable name such as \"SMTP_USER\"")
#Duration: =~"^([0-9.]+(d|h|m|s|ms|us|µs|ns))+$"        @want("a duration such as \"90m\" or \"7d\"")
#Size:     =~"^[1-9][0-9]{0,5} ?[KMG]i?B$" | #ByteCount @want("a size such as \"512MiB\", or a number of bytes")
#Clock:    =~"^([01]?[0-9]|2[0-3]):[0-5][0-9]$"         @want("a time of day such as \"22:00\"")
#Commit:   =~"^[0-9a-fA-F]{40}$"                        @want("a commit id of 40 hex digits")
#Text:     string & !=""                                @want("text that is not empty")
#Schema:   _                                            @want("a CUE constraint")
#Command: [string, ...string] @want("a list of words such as [\"sh\", \"job.sh\"]")
#Count:     int & >=1 & <=1000000000 @want("a whole number from 1")
#ByteCount: int & >=1 & <=1000000000000000
#Score:     number & >=0 & <=100
