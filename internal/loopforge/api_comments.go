package loopforge

import (
	"fmt"
	"net/http"
	"strconv"
)

func commentRoutes() []route {
	const issues = "/repos/{owner}/{repo}/issues"
	return []route{
		{"GET " + issues + "/{issue_number}/comments", http.StatusOK, func(c *call) (any, error) { return page(c, c.issue.comments, c.commentJSON) }},
		{"GET " + issues + "/comments", http.StatusOK, listAllComments},
		{"POST " + issues + "/{issue_number}/comments", http.StatusCreated, createComment},
		{"PATCH " + issues + "/comments/{comment_id}", http.StatusOK, editComment},
	}
}

// listAllComments ignores since, which only makes the list shorter.
func listAllComments(c *call) (any, error) {
	var all []object
	for _, c.issue = range c.repo.issues {
		all = append(all, each(c.issue.comments, c.commentJSON)...)
	}
	return page(c, all, func(o object) object { return o })
}

func (c *call) commentBody() (string, error) {
	var in struct{ Body string }
	err := c.decodeText(&in, &in.Body)
	if err == nil && in.Body == "" {
		err = invalid("missing_field", "Body cannot be blank")
	}
	return in.Body, err
}

func createComment(c *call) (any, error) {
	body, err := c.commentBody()
	if err != nil {
		return nil, err
	}
	now := c.repo.forge.now()
	m := &comment{c.repo.forge.newID(), c.user, body, now, now}
	c.issue.comments, c.issue.updated = append(c.issue.comments, m), now
	return c.commentJSON(m), nil
}

func editComment(c *call) (any, error) {
	body, err := c.commentBody()
	if err != nil {
		return nil, err
	}
	for _, c.issue = range c.repo.issues {
		for _, m := range c.issue.comments {
			if strconv.FormatInt(m.id, 10) == c.PathValue("comment_id") && (m.by == c.user || c.repo.mayPush(c.user)) {
				m.body, m.updated = body, c.repo.forge.now()
				return c.commentJSON(m), nil
			}
		}
	}
	return nil, notFound()
}

func (c *call) commentJSON(m *comment) object {
	return identified(m.id, object{
		"body": m.body, "user": c.nullableUser(m.by), "author_association": c.association(m.by),
		"created_at": stamp(m.created), "updated_at": stamp(m.updated), "issue_url": c.issueURL(c.issue),
		"url": fmt.Sprintf("%s/issues/comments/%d", c.repoURL(), m.id), "html_url": fmt.Sprintf("%s#issuecomment-%d", c.webURL(c.issue), m.id),
	})
}
