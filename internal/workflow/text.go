package workflow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/forge"
)

// spareTime is what a workflow gets beyond the run's budget, to install Sluice and record the run.
const spareTime = 15 * time.Minute

const header = `# Written by sluice init, which rewrites only the blocks between its marks, and
# the install block only for a new --from. The rest is yours to edit.
`

const runText = header + `name: Sluice

on:
  # sluice:begin triggers
%s  # sluice:end
  workflow_dispatch:
    inputs:
      jobs:
        description: Jobs to run, separated by spaces. Without any, what is due runs.
        type: string
        required: false

permissions: {}

# A waiting run gives way to a newer one, which does all that is owed. Nothing
# else would run a named job, so each such run has a group of its own.
concurrency:
  group: sluice-${{ github.event.inputs.jobs && github.run_id || 'due' }}
  cancel-in-progress: false

jobs:
  run:
    name: Run what is due
    runs-on: ubuntu-24.04
    # sluice:begin job
%s    # sluice:end
    # There is no checkout: a run reads the default branch's tip from the forge.
    steps:
      # sluice:begin install
%s      # sluice:end
      - name: Run
        shell: bash
        # Only the step's first process is told of a cancellation, hence exec.
        run: |
          read -ra jobs <<< "${SLUICE_JOBS//[,$'\n']/ }"
          exec sluice run ${SLUICE_SHARD:+--shard "$SLUICE_SHARD"} -- "${jobs[@]}"
        env:
          SLUICE_JOBS: ${{ github.event.inputs.jobs }}
          SLUICE_HALT: ${{ vars.SLUICE_HALT }}
          # sluice:begin env
%s          # sluice:end
`

const pullText = header + `name: Sluice diff

on: pull_request

permissions: {}

concurrency:
  group: sluice-diff-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  diff:
    name: Show what merging changes
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read # the jobs, the grants and the ledger
      issues: read # halts and denials
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      # sluice:begin install
%s      # sluice:end
      - name: Compare
        shell: bash
        run: exec sluice diff --base "${MERGE_BASE:-origin/$GITHUB_BASE_REF}" --comment
        env:
          # Only Gitea gives this. It checks out the branch as it is, and GitHub as it would merge.
          MERGE_BASE: ${{ github.event.pull_request.merge_base }}
          SLUICE_TOKEN: ${{ github.token }}
          # sluice:begin env
          SLUICE_FORGE: %s
          # sluice:end
`

func pullWorkflow(o Options, install string) string { return fmt.Sprintf(pullText, install, o.Forge) }

func runWorkflow(config *cue.Config, t ticks, o Options, install string) string {
	return fmt.Sprintf(runText, triggers(t, o.Branch), jobSettings(config, o), install, variables(config, o))
}

func triggers(t ticks, branch string) string {
	var b strings.Builder
	b.WriteString("  schedule: # in UTC\n")
	for _, l := range t.slots {
		fmt.Fprintf(&b, "    - cron: %q\n", l)
	}
	if t.catchUp != (line{}) {
		fmt.Fprintf(&b, "    - cron: %q # catches up on dropped ticks, and on jobs with fresh\n", t.catchUp)
	}
	// Of the characters that mean something in a filter, git allows only these in a name.
	fmt.Fprintf(&b, "  push:\n    branches: [%q]\n", strings.NewReplacer("+", `\+`, "!", `\!`).Replace(branch))
	return b.String()
}

func jobSettings(config *cue.Config, o Options) string {
	var b strings.Builder
	ignored, pulls := "", "read # who reviewed and merged a grant"
	if o.Forge == forge.Gitea {
		ignored = " # Gitea ignores this: any branch's workflow can read the secrets"
	}
	if Proposes(config) {
		pulls = "write # proposals, and who reviewed and merged a grant"
	}
	fmt.Fprintf(&b, "    environment: %s%s\n    timeout-minutes: %.0f\n", Environment, ignored, (config.Policy.RunBudget + spareTime).Minutes())
	if o.Forge == forge.Gitea {
		b.WriteString("    permissions:\n      contents: read # the runner has a token of its own\n")
	} else {
		fmt.Fprintf(&b, "    permissions:\n      contents: write # the ledger\n      issues: write # halts and notices\n      pull-requests: %s\n", pulls)
	}
	if o.Shards > 1 {
		shards := make([]string, o.Shards)
		for i := range shards {
			shards[i] = strconv.Itoa(i + 1)
		}
		fmt.Fprintf(&b, "    strategy:\n      fail-fast: false\n      matrix:\n        shard: [%s]\n", strings.Join(shards, ", "))
	}
	return b.String()
}

func variables(config *cue.Config, o Options) string {
	var b strings.Builder
	set := func(name, value string) {
		// YAML 1.1 would not read these as text.
		if slices.Contains(strings.Fields("y n yes no on off true false null"), strings.ToLower(name)) {
			name = strconv.Quote(name)
		}
		fmt.Fprintf(&b, "          %s: %s\n", name, value)
	}
	secret := func(name string) { set(name, "${{ secrets."+name+" }}") }
	set("SLUICE_FORGE", o.Forge)
	if o.Shards > 1 {
		set("SLUICE_SHARD", fmt.Sprintf("${{ matrix.shard }}/%d", o.Shards))
	}
	if o.Forge == forge.Gitea {
		secret(RunnerToken) // Actions' own token cannot push to a protected branch there.
	} else {
		set(RunnerToken, "${{ github.token }}")
	}
	secret(RunnerKey)
	for _, name := range Secrets(config) {
		secret(name)
	}
	return b.String()
}
