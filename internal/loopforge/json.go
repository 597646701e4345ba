package loopforge

import (
	"fmt"
	"net/url"
	"strings"
	"time"
)

// Replies hold every field that GitHub's API description requires. Those that
// Sluice does not read have the right type and no meaning.

func identified(id int64, o object) object {
	o["id"], o["node_id"] = id, fmt.Sprint("N_", id)
	return o
}

// set gives one value to the fields listed.
func set(o object, value any, fields string) {
	for field := range strings.FieldsSeq(fields) {
		o[field] = value
	}
}

// addresses makes a field NAME_url for each name listed.
func addresses(base, names string) object {
	o := object{}
	for name := range strings.FieldsSeq(names) {
		o[name+"_url"] = base + "/" + name
	}
	return o
}

// stamp is a time to the second, or null.
func stamp(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.Format(time.RFC3339)
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

func (c *call) userJSON(u *user) object {
	if u.deleted {
		u = &user{login: "ghost", id: 10137}
	}
	self := c.api + "/users/" + url.PathEscape(u.login)
	o := identified(u.id, addresses(self, "avatar events followers following gists organizations received_events repos starred subscriptions"))
	o["login"], o["type"], o["url"], o["html_url"] = u.login, "User", self, c.site+"/"+url.PathEscape(u.login)
	o["gravatar_id"], o["site_admin"] = "", false
	if u.bot {
		o["type"] = "Bot"
	}
	return o
}

func (c *call) nullableUser(u *user) any {
	if u == nil || u.deleted {
		return nil
	}
	return c.userJSON(u)
}

func (c *call) association(u *user) string {
	if c.repo.mayPush(u) && !u.bot {
		return "COLLABORATOR"
	}
	return "NONE"
}
