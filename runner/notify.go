package runner

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ci/sluice/cue"
	"github.com/sluice-ci/sluice/receipts"
)

const (
	// deliveryTime bounds one round, and turnTime is when another run may take over.
	deliveryTime = 2 * time.Minute
	turnTime     = deliveryTime + 2*maxClockError
	// maxRounds bounds how often a run goes back for news that others recorded meanwhile.
	maxRounds = 5
	// turnWaits is how many seconds a graduated send waits for another run's turn to end.
	turnWaits = 15
	// issueChannel names the managed issue among the channels.
	issueChannel = "issue"
)

// A round is what one turn has to deliver and, as it goes, what it has delivered.
type round struct {
	issue receipts.NoticeIssue
	told  map[string][]string
	sends []receipts.Send
	// news is nil in a round that only announces sends.
	news *news
	// announced lists the claims of the sends that every channel has taken.
	announced []string
	failed    bool
}

// announce tells of the graduated sends that have ended. Until it has, the gate holds later ones.
func (r *run) announce(ctx context.Context) {
	for wait := 0; r.tell(ctx, false) && wait < turnWaits; wait++ {
		r.Clock.Sleep(ctx, time.Second)
		if !r.mayTell(r.reread(ctx, false)) {
			return
		}
	}
}

// notify brings the managed issue and the notify targets up to date. Where
// nothing has changed, it makes no call and no commit.
func (r *run) notify(ctx context.Context) {
	r.findPending(ctx, nil)
	r.keepNamed()
	r.tell(ctx, true)
	if err := r.activity.err; err != nil {
		r.Watch.Warn("no job pauses for idleness, since people's activity could not be read: " + err.Error())
	}
}

// tell delivers what is owed, under a turn that it takes by pushing to the
// ledger. It reports whether another run has the turn. That run then delivers
// our news too: it cannot give up its turn without reading our commit.
func (r *run) tell(ctx context.Context, withNews bool) (busy bool) {
	if r.faulted() || r.owed(withNews) == nil {
		return false
	}
	for rounds, more := 0, true; ; rounds++ {
		var next *round
		err := r.commit(ctx, false, receipts.Write{Subject: "Record notices", Decide: func(tx *receipts.Tx) {
			next, busy = nil, false
			if more && rounds < maxRounds {
				next, busy = r.takeTurn(tx, withNews)
			}
		}})
		if !r.mayTell(err) || next == nil {
			return busy && err == nil
		}
		r.deliver(ctx, next)
		r.Ledger.Stage(func(tx *receipts.Tx) { next.record(&tx.Notices, r.run.Run) })
		more = !next.failed // What failed is for the next run to try again.
	}
}

// mayTell lets nothing but a damaged ledger fail the run.
func (r *run) mayTell(err error) bool {
	if isFault(err) {
		r.fail(err)
	} else if err != nil {
		r.Watch.Warn("notices are left to the next run: " + err.Error())
	}
	return err == nil
}

func (r *run) takeTurn(tx *receipts.Tx, withNews bool) (next *round, busy bool) {
	turn, now := tx.Notices.Turn, r.Clock.Now()
	if next = r.owed(withNews); next == nil {
		return nil, false
	}
	if turn.Run != r.run.Run && now.Before(turn.Until) {
		return nil, true
	}
	// A turn that was never given up is that of a run which died while delivering.
	next.issue.Doubt = next.issue.Doubt || turn.Run != ""
	tx.Notices.Turn = receipts.Turn{Run: r.run.Run, Until: now.Add(turnTime)}
	return next, false
}

// channels names the managed issue, if there can be one, and each target.
func (r *run) channels() (names []string) {
	if r.Forge != nil && r.Repo.HasIssues {
		names = append(names, issueChannel)
	}
	for _, target := range r.Policy.Notify {
		names = append(names, channelOf(target))
	}
	return names
}

func channelOf(target cue.NotifyTarget) string { return keyOf(target.URL, target.Secret) }

// owed returns the round that is due, or nil.
func (r *run) owed(withNews bool) *round {
	state := r.Ledger.State()
	next := &round{issue: state.Notices.Issue, told: maps.Clone(state.Notices.Told), sends: noticesOwed(state)}
	due := len(next.sends) > 0
	if channels := r.channels(); withNews && len(channels) > 0 {
		next.news = r.news()
		maps.DeleteFunc(next.told, func(channel string, _ []string) bool { return !slices.Contains(channels, channel) })
		for _, channel := range channels {
			fresh, keys := next.news.since(next.told[channel])
			due = due || len(fresh) > 0 || len(keys) != len(next.told[channel]) || channel == issueChannel && next.issueStale(len(keys) > 0)
		}
	}
	if !due {
		return nil
	}
	return next
}

// record gives up the turn, and keeps what the round delivered.
func (d *round) record(n *receipts.Notices, run string) {
	n.Unsent = slices.DeleteFunc(n.Unsent, func(s receipts.Send) bool { return slices.Contains(d.announced, s.Claim) })
	for _, send := range d.sends {
		if i := slices.IndexFunc(n.Unsent, func(s receipts.Send) bool { return s.Claim == send.Claim }); i >= 0 {
			n.Unsent[i].Told = send.Told
		}
	}
	if n.Turn.Run == run {
		n.Issue, n.Told, n.Turn = d.issue, maps.Clone(d.told), receipts.Turn{}
	}
}

// issueStale reports whether the managed issue differs from what it should be.
func (d *round) issueStale(open bool) bool {
	return d.issue.Open != open || open && d.issue.Shown != keyOf(d.news.body)
}
