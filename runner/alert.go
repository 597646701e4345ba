package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/internal/notify"
)

// alertOne sends one line and a link to a notify target. It reports whether that took it, and warns if not.
func (r *run) alertOne(ctx context.Context, i int, target cue.NotifyTarget, line, link string) bool {
	address, name := target.URL, fmt.Sprintf("notify target %d", i+1)
	if target.Secret != "" {
		address, name = r.Getenv(target.Secret), "the notify target in secret "+target.Secret
	}
	err := errors.New("the secret is not set; store it on the forge and pass it to the workflow by name")
	if address != "" {
		err = notify.Send(ctx, address, r.run.Repository.Name+": "+line, link)
	}
	if err != nil {
		r.Watch.Warn(fmt.Sprintf("%s was not told: %v", name, err))
	}
	return err == nil
}

// heartbeat tells an outside monitor that a run got through.
func (r *run) heartbeat(ctx context.Context) {
	if r.Policy.Heartbeat == "" {
		return
	}
	if err := notify.Ping(ctx, r.Policy.Heartbeat); err != nil {
		r.Watch.Warn("the heartbeat was not delivered: " + err.Error())
	}
}
