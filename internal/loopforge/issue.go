package loopforge

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

type issue struct {
	id                       int64
	number                   int
	title, body              string
	author                   *user
	labels                   []*label
	created, updated, closed time.Time
	comments                 []*comment
	events                   []event
	pull                     *pull
}

type label struct {
	id                       int64
	name, color, description string
}

type comment struct {
	id               int64
	by               *user
	body             string
	created, updated time.Time
}

type event struct {
	id           int64
	kind, commit string
	by           *user
	at           time.Time
}

func (i *issue) open() bool { return i.closed.IsZero() }

func (r *Repo) issue(number int) *issue {
	if number < 1 || number > len(r.issues) {
		return nil
	}
	return r.issues[number-1]
}

func (r *Repo) newIssue(by *user, title, body string) *issue {
	now := r.forge.now()
	i := &issue{id: r.forge.newID(), number: len(r.issues) + 1, title: title, body: body, author: by, created: now, updated: now}
	r.issues = append(r.issues, i)
	return i
}

func (r *Repo) record(i *issue, by *user, kind, commit string) {
	i.updated = r.forge.now()
	i.events = append(i.events, event{r.forge.newID(), kind, commit, by, i.updated})
}

func (r *Repo) setOpen(i *issue, by *user, open bool) {
	if open && !i.open() {
		r.record(i, by, "reopened", "")
		i.closed = time.Time{}
	} else if !open && i.open() {
		r.record(i, by, "closed", "")
		i.closed = i.updated
	}
}

func findLabel(labels []*label, name string) *label {
	if at := slices.IndexFunc(labels, func(l *label) bool { return strings.EqualFold(l.name, name) }); at >= 0 {
		return labels[at]
	}
	return nil
}

func (r *Repo) newLabel(name string) *label {
	l := &label{id: r.forge.newID(), name: name, color: "ededed"}
	r.labels = append(r.labels, l)
	return l
}

// addLabels makes the labels that are missing. Without push access it silently does nothing.
func (r *Repo) addLabels(i *issue, by *user, names []string) {
	for _, name := range names {
		if !r.mayPush(by) || findLabel(i.labels, name) != nil {
			continue
		}
		l := findLabel(r.labels, name)
		if l == nil {
			l = r.newLabel(name)
		}
		i.labels, i.updated = append(i.labels, l), r.forge.now()
	}
}

func issuesDisabled() error { return refuse(http.StatusGone, "Issues are disabled for this repo") }
