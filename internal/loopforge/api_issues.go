package loopforge

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

func issueRoutes() []route {
	const issues = "/repos/{owner}/{repo}/issues"
	return []route{
		{"GET " + issues, http.StatusOK, listIssues},
		{"POST " + issues, http.StatusCreated, createIssue},
		{"GET " + issues + "/{issue_number}", http.StatusOK, func(c *call) (any, error) { return c.issueJSON(c.issue), nil }},
		{"PATCH " + issues + "/{issue_number}", http.StatusOK, editIssue},
		{"GET " + issues + "/{issue_number}/events", http.StatusOK, listEvents},
		{"GET " + issues + "/{issue_number}/timeline", http.StatusOK, listEvents},
	}
}

func state(i *issue) string {
	if i.open() {
		return "open"
	}
	return "closed"
}

// selectIssues applies the state and the order that were asked for.
func (c *call) selectIssues(keep func(*issue) bool) []*issue {
	want := cmp.Or(c.query("state"), "open")
	found := slices.DeleteFunc(slices.Clone(c.repo.issues), func(i *issue) bool { return want != "all" && want != state(i) || !keep(i) })
	if c.query("sort") == "updated" {
		slices.SortStableFunc(found, func(a, b *issue) int { return a.updated.Compare(b.updated) })
	}
	if c.query("direction") != "asc" {
		slices.Reverse(found)
	}
	return found
}

// listIssues includes pull requests, as GitHub does.
func listIssues(c *call) (any, error) {
	since, err := time.Parse(time.RFC3339, cmp.Or(c.query("since"), "0001-01-01T00:00:00Z"))
	if err != nil {
		return nil, invalid("invalid", "The since parameter needs to be in ISO 8601 format")
	}
	labels := strings.FieldsFunc(c.query("labels"), func(r rune) bool { return r == ',' })
	creator := c.query("creator")
	return page(c, c.selectIssues(func(i *issue) bool {
		return (i.pull != nil || !c.repo.settings.NoIssues) && !i.updated.Before(since) && (creator == "" || creator == i.author.login) &&
			!slices.ContainsFunc(labels, func(name string) bool { return findLabel(i.labels, name) == nil })
	}), c.issueJSON)
}

// decodeText decodes a request, and checks the length of its field body.
func (c *call) decodeText(into any, body *string) error {
	if err := c.decode(into); err != nil {
		return err
	}
	if utf8.RuneCountInString(*body) > 65536 {
		return invalid("custom", "Body is too long (maximum is 65536 characters)")
	}
	return nil
}

func createIssue(c *call) (any, error) {
	var in struct {
		Title, Body string
		Labels      []string
	}
	if c.repo.settings.NoIssues {
		return nil, issuesDisabled()
	}
	if err := c.decodeText(&in, &in.Body); err != nil {
		return nil, err
	}
	if in.Title == "" || utf8.RuneCountInString(in.Title) > 256 {
		return nil, invalid("invalid", "A title has 1 to 256 characters")
	}
	i := c.repo.newIssue(c.user, in.Title, in.Body)
	c.repo.addLabels(i, c.user, in.Labels)
	return c.issueJSON(i), nil
}

func editIssue(c *call) (any, error) {
	r, i := c.repo, c.issue
	in := struct {
		Title, Body, State string
		Labels             []string
	}{Title: i.title, Body: i.body, State: state(i)}
	if err := c.decodeText(&in, &in.Body); err != nil {
		return nil, err
	}
	if c.user != i.author && !r.mayPush(c.user) {
		return nil, refuse(http.StatusForbidden, "Must have push access")
	}
	if p := i.pull; p != nil && !i.open() && in.State == "open" {
		if p.mergedBy != nil || r.git.Branch(p.branch) != p.head || r.git.Branch(p.base) == "" {
			return nil, invalid("custom", "state cannot be changed. The pull request was merged, or its branch has changed.")
		}
	}
	i.title, i.body, i.updated = in.Title, in.Body, r.forge.now()
	r.setOpen(i, c.user, in.State == "open")
	if in.Labels != nil && r.mayPush(c.user) {
		i.labels = nil
		r.addLabels(i, c.user, in.Labels)
	}
	return c.issueJSON(i), nil
}

// listEvents shows merges, force-pushes, closings and reopenings.
func listEvents(c *call) (any, error) {
	return page(c, c.issue.events, func(e event) object {
		return identified(e.id, object{
			"url": fmt.Sprintf("%s/issues/events/%d", c.repoURL(), e.id), "actor": c.userJSON(e.by), "event": e.kind,
			"commit_id": orNull(e.commit), "commit_url": nil, "created_at": stamp(e.at), "performed_via_github_app": nil,
		})
	})
}

func (c *call) issueURL(i *issue) string { return fmt.Sprintf("%s/issues/%d", c.repoURL(), i.number) }

func (c *call) webURL(i *issue) string {
	if i.pull != nil {
		return fmt.Sprintf("%s/%s/pull/%d", c.site, c.repo.Name, i.number)
	}
	return fmt.Sprintf("%s/%s/issues/%d", c.site, c.repo.Name, i.number)
}

// commonJSON is what issues and pull requests share.
func (c *call) commonJSON(i *issue) object {
	return identified(i.id, object{
		"number": i.number, "title": i.title, "body": orNull(i.body), "state": state(i), "labels": each(i.labels, c.labelJSON),
		"user": c.userJSON(i.author), "author_association": c.association(i.author),
		"created_at": stamp(i.created), "updated_at": stamp(i.updated), "closed_at": stamp(i.closed),
		"html_url": c.webURL(i), "comments_url": c.issueURL(i) + "/comments", "assignee": nil, "milestone": nil, "locked": false,
	})
}

func (c *call) issueJSON(i *issue) object {
	o := c.commonJSON(i)
	maps.Copy(o, addresses(c.issueURL(i), "events labels"))
	o["url"], o["repository_url"], o["comments"] = c.issueURL(i), c.repoURL(), len(i.comments)
	if i.pull != nil {
		links := addresses(c.pullURL(i), "diff patch")
		links["url"], links["html_url"], links["merged_at"] = c.pullURL(i), c.webURL(i), mergedAt(i)
		o["pull_request"] = links
	}
	return o
}
