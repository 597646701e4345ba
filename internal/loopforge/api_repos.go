package loopforge

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

func repoRoutes() []route {
	return []route{
		{"GET /user", http.StatusOK, getUser},
		{"GET /repos/{owner}/{repo}", http.StatusOK, func(c *call) (any, error) { return c.repoJSON(), nil }},
		{"GET /repos/{owner}/{repo}/activity", http.StatusOK, listActivity},
	}
}

func getUser(c *call) (any, error) {
	if c.user.bot {
		return nil, notAccessible()
	}
	return c.profileJSON(c.user), nil
}

func (c *call) profileJSON(u *user) object {
	o := c.userJSON(u)
	set(o, nil, "bio blog company email hireable location name")
	set(o, 0, "followers following public_gists public_repos")
	set(o, "2020-01-01T00:00:00Z", "created_at updated_at")
	o["user_view_type"] = "public"
	return o
}

// listActivity pages by a cursor, which is the id of the last entry shown.
func listActivity(c *call) (any, error) {
	branch, kind := strings.TrimPrefix(c.query("ref"), heads), c.query("activity_type")
	after, size := int64(c.number("after", 0)), c.perPage()
	order := slices.Backward(c.repo.activity)
	if c.query("direction") == "asc" {
		order = slices.All(c.repo.activity)
	}
	var found []update
	for _, u := range order {
		if after != 0 {
			if u.id == after {
				after = 0
			}
			continue
		}
		if branch != "" && u.branch != branch || kind != "" && u.kind != kind || !c.repo.settled(u.at) {
			continue
		}
		if len(found) == size {
			c.link("next", "after", found[size-1].id)
			break
		}
		found = append(found, u)
	}
	return each(found, func(u update) object {
		return identified(u.id, object{
			"before": orZeros(u.before), "after": orZeros(u.after), "ref": heads + u.branch,
			"timestamp": stamp(u.at), "activity_type": u.kind, "actor": c.nullableUser(u.by),
		})
	}), nil
}

func (c *call) repoURL() string { return c.api + "/repos/" + c.repo.Name }

func (c *call) repoJSON() object {
	r, web := c.repo, c.site+"/"+c.repo.Name
	o := identified(r.ID, object{
		"name": strings.TrimPrefix(r.Name, r.owner.login+"/"), "full_name": r.Name, "owner": c.userJSON(r.owner),
		"private": r.settings.Private, "visibility": "public", "has_issues": !r.settings.NoIssues, "default_branch": defaultBranch,
		"url": c.repoURL(), "html_url": web, "svn_url": web,
	})
	if r.settings.Private {
		o["visibility"] = "private"
	}
	if c.user != nil {
		o["permissions"] = object{"admin": r.isAdmin(c.user), "push": r.mayPush(c.user), "pull": true}
	}
	set(o, web+".git", "clone_url git_url ssh_url")
	set(o, stamp(r.created), "created_at updated_at pushed_at")
	set(o, nil, "description homepage language mirror_url license")
	set(o, false, "fork has_projects has_wiki has_pages has_discussions has_downloads archived disabled")
	set(o, 0, "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count subscribers_count")
	maps.Copy(o, addresses(c.repoURL(), `archive assignees blobs branches collaborators comments commits compare contents
		contributors deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys
		labels languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams trees`))
	return o
}
