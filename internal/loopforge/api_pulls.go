package loopforge

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-ci/sluice/internal/git/server"
)

func pullRoutes() []route {
	const pulls = "/repos/{owner}/{repo}/pulls"
	return []route{
		{"GET " + pulls, http.StatusOK, listPulls},
		{"POST " + pulls, http.StatusCreated, createPull},
		{"GET " + pulls + "/{pull_number}", http.StatusOK, func(c *call) (any, error) { return c.wholePullJSON(c.issue), nil }},
		{"PATCH " + pulls + "/{pull_number}", http.StatusOK, editPull},
		{"GET " + pulls + "/{pull_number}/reviews", http.StatusOK, listReviews},
		{"POST " + pulls + "/{pull_number}/reviews", http.StatusOK, createReview},
		{"PUT " + pulls + "/{pull_number}/merge", http.StatusOK, mergePull},
		{"GET /repos/{owner}/{repo}/commits/{commit_sha}/pulls", http.StatusOK, listPullsOfCommit},
	}
}

func listPulls(c *call) (any, error) {
	head, base := c.query("head"), c.query("base")
	return page(c, c.selectIssues(func(i *issue) bool {
		return i.pull != nil && (head == "" || head == c.repo.owner.login+":"+i.pull.branch) && (base == "" || base == i.pull.base)
	}), c.pullJSON)
}

func listPullsOfCommit(c *call) (any, error) {
	r, commit := c.repo, c.PathValue("commit_sha")
	if _, err := r.git.Store().Commit(commit); err != nil {
		return nil, refuse(http.StatusUnprocessableEntity, "No commit found for SHA: %s", commit)
	}
	var found []*issue
	for _, i := range r.issues {
		var commits []string
		var err error
		if i.pull != nil && i.open() {
			commits, err = server.Between(r.git.Store(), r.git.Branch(i.pull.base), i.pull.head)
		} else if i.pull != nil && r.settled(i.closed) {
			commits = i.pull.introduced
		}
		if err != nil {
			return nil, err
		}
		if slices.Contains(commits, commit) {
			found = append(found, i)
		}
	}
	return page(c, found, c.pullJSON)
}

func createPull(c *call) (any, error) {
	var in struct{ Head, Base, Title, Body string }
	if err := c.decodeText(&in, &in.Body); err != nil {
		return nil, err
	}
	i, err := c.repo.openPull(c.user, strings.TrimPrefix(in.Head, c.repo.owner.login+":"), in.Base, in.Title, in.Body)
	if err != nil {
		return nil, err
	}
	return c.wholePullJSON(i), nil
}

func editPull(c *call) (any, error) {
	if _, err := editIssue(c); err != nil {
		return nil, err
	}
	return c.wholePullJSON(c.issue), nil
}

func listReviews(c *call) (any, error) {
	shown := slices.DeleteFunc(slices.Clone(c.issue.pull.reviews), func(v *review) bool { return v.state == Pending && v.by != c.user })
	return page(c, shown, c.reviewJSON)
}

func createReview(c *call) (any, error) {
	var in struct{ Event, Body string }
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	verdict, ok := map[string]Verdict{"APPROVE": Approved, "REQUEST_CHANGES": ChangesRequested, "COMMENT": Commented, "": Pending}[in.Event]
	if !ok {
		return nil, invalid("invalid", "%q is not an event", in.Event)
	}
	v, err := c.repo.review(c.issue, c.user, verdict, in.Body)
	if err != nil {
		return nil, err
	}
	return c.reviewJSON(v), nil
}

// mergePull also takes the method "queue", which GitHub offers only through GraphQL.
func mergePull(c *call) (any, error) {
	var in struct {
		Method Style `json:"merge_method"`
		SHA    string
	}
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	if !c.repo.mayPush(c.user) {
		return nil, notFound()
	}
	if in.SHA != "" && in.SHA != c.issue.pull.head {
		return nil, refuse(http.StatusConflict, "Head branch was modified. Review and try the merge again.")
	}
	err := c.repo.merge(c.issue, c.user, cmp.Or(in.Method, MergeCommit))
	return object{"sha": c.issue.pull.mergeCommit, "merged": true, "message": "Pull Request successfully merged"}, err
}

func (c *call) pullURL(i *issue) string { return fmt.Sprintf("%s/pulls/%d", c.repoURL(), i.number) }

// pullJSON is a pull request as lists show it: without merged and merged_by.
func (c *call) pullJSON(i *issue) object {
	p, o, links, repo := i.pull, c.commonJSON(i), object{}, c.repoJSON()
	side := func(branch, commit string) object {
		return object{"label": c.repo.owner.login + ":" + branch, "ref": branch, "sha": commit, "repo": repo, "user": repo["owner"]}
	}
	set(links, object{"href": c.pullURL(i)}, "comments commits statuses html issue review_comments review_comment self")
	maps.Copy(o, addresses(c.pullURL(i), "commits diff patch review_comment review_comments statuses"))
	maps.Copy(o, object{
		"url": c.pullURL(i), "issue_url": c.issueURL(i), "_links": links, "auto_merge": nil, "draft": false,
		"head": side(p.branch, p.head), "base": side(p.base, p.baseCommit),
		"merge_commit_sha": orNull(p.mergeCommit), "merged_at": mergedAt(i),
	})
	if i.open() { // a trial merge, which is on no branch
		if trial, err := c.repo.combine(i, c.repo.owner, MergeCommit, i.created); err == nil {
			o["merge_commit_sha"] = trial
		}
	}
	return o
}

func mergedAt(i *issue) any {
	if i.pull.mergedBy == nil {
		return nil
	}
	return stamp(i.closed)
}

func (c *call) wholePullJSON(i *issue) object {
	o := c.pullJSON(i)
	set(o, 0, "additions deletions changed_files commits review_comments")
	maps.Copy(o, object{
		"merged": i.pull.mergedBy != nil, "merged_by": c.nullableUser(i.pull.mergedBy), "comments": len(i.comments),
		"mergeable": nil, "mergeable_state": "unknown", "maintainer_can_modify": false,
	})
	return o
}

func (c *call) reviewJSON(v *review) object {
	web := fmt.Sprintf("%s#pullrequestreview-%d", c.webURL(c.issue), v.id)
	o := identified(v.id, object{
		"user": c.nullableUser(v.by), "body": v.body, "state": v.state, "commit_id": v.commit,
		"html_url": web, "pull_request_url": c.pullURL(c.issue), "author_association": c.association(v.by),
		"_links": object{"html": object{"href": web}, "pull_request": object{"href": c.pullURL(c.issue)}},
	})
	if v.state != Pending {
		o["submitted_at"] = stamp(v.at)
	}
	return o
}
