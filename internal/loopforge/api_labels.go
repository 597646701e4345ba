package loopforge

import (
	"cmp"
	"net/http"
	"net/url"
)

func labelRoutes() []route {
	const labels = "/repos/{owner}/{repo}/labels"
	return []route{
		{"GET " + labels, http.StatusOK, func(c *call) (any, error) { return page(c, c.repo.labels, c.labelJSON) }},
		{"POST " + labels, http.StatusCreated, createLabel},
		{"GET " + labels + "/{name}", http.StatusOK, getLabel},
	}
}

func getLabel(c *call) (any, error) {
	l := findLabel(c.repo.labels, c.PathValue("name"))
	if l == nil {
		return nil, notFound()
	}
	return c.labelJSON(l), nil
}

func createLabel(c *call) (any, error) {
	var in struct{ Name, Color, Description string }
	switch err := c.decode(&in); {
	case err != nil:
		return nil, err
	case !c.repo.mayPush(c.user):
		return nil, notFound()
	case in.Name == "":
		return nil, invalid("missing_field", "A label needs a name")
	case findLabel(c.repo.labels, in.Name) != nil:
		return nil, invalid("already_exists", "That label exists")
	}
	l := c.repo.newLabel(in.Name)
	l.color, l.description = cmp.Or(in.Color, l.color), in.Description
	return c.labelJSON(l), nil
}

func (c *call) labelJSON(l *label) object {
	return identified(l.id, object{
		"name": l.name, "color": l.color, "description": l.description, "default": false,
		"url": c.repoURL() + "/labels/" + url.PathEscape(l.name), "archived_at": nil, "archived_by": nil,
	})
}
