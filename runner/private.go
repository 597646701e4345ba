package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/notify"
)

const runnerCannotUnseal = "it has a private output, and age cannot use the runner's key, so no run could read that output back"

func hasPrivateOutput(job *cue.Job) bool {
	for _, o := range job.Outputs {
		if o.Private {
			return true
		}
	}
	return false
}

func canSeal(line string) bool {
	key, err := keys.Parse(line)
	return err == nil && key.CanSeal()
}

// runnersCanUnseal reports whether age can use every runner key that is in use.
func runnersCanUnseal(p *cue.Policy) bool {
	return !slices.ContainsFunc(p.RunnerKeys, func(k cue.RunnerKey) bool { return k.LastCommit == "" && !canSeal(k.Key) })
}

// Warnings says who could not read a private output, and which notify target could never be told.
func Warnings(config *cue.Config) (warnings cue.Problems) {
	for i, target := range config.Policy.Notify {
		if target.Secret != "" {
			continue
		}
		if err := notify.Check(target.URL); err != nil {
			warnings = append(warnings, cue.Problem{Position: cue.Position{File: "policy"}, Field: "notify",
				Cause: fmt.Sprintf("target %d can never be told: %v", i+1, err), Next: "see the forms in docs/notices.md"})
		}
	}
	i := slices.IndexFunc(config.Jobs, hasPrivateOutput)
	if i < 0 {
		return warnings
	}
	job := config.Jobs[i]
	var unable []string
	for _, name := range slices.Sorted(maps.Keys(config.Policy.Approvers)) {
		if !slices.ContainsFunc(config.Policy.Approvers[name].Keys, canSeal) {
			unable = append(unable, name)
		}
	}
	if len(unable) > 0 {
		warnings = append(warnings, cue.Problem{Position: job.Pos, Field: job.Name,
			Cause: fmt.Sprintf("%s cannot read its private output: %v", strings.Join(unable, ", "), keys.ErrCannotSeal),
			Next:  "add an Ed25519 key, kept in a file, to their keys in policy/"})
	}
	if !runnersCanUnseal(config.Policy) {
		warnings = append(warnings, cue.Problem{Position: job.Pos, Field: job.Name, Cause: runnerCannotUnseal + "; it will be held",
			Next: "replace the key in runnerKeys and SLUICE_RUNNER_KEY with an Ed25519 one"})
	}
	return warnings
}
