package loopforge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A route is one REST call. Its pattern is spelt as in GitHub's API description.
// Any method but GET needs a token that may write.
type route struct {
	pattern string
	status  int // on success
	handle  func(*call) (reply any, err error)
}

func allRoutes() []route {
	return slices.Concat(repoRoutes(), pullRoutes(), issueRoutes(), labelRoutes(), commentRoutes(), settingsRoutes())
}

// A call is a request in hand, with the forge locked and what its path names found.
type call struct {
	*http.Request
	forge     *Forge
	header    http.Header // of the reply
	body      []byte
	site, api string // base addresses
	user      *user  // nil without a token
	repo      *Repo
	issue     *issue
}

// An object is a JSON object of a reply.
type object = map[string]any

type refusal struct {
	status        int
	message, code string // a code makes it a validation failure
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status: status, message: fmt.Sprintf(format, args...)}
}

func invalid(code, format string, args ...any) error {
	return &refusal{http.StatusUnprocessableEntity, fmt.Sprintf(format, args...), code}
}

func notFound() error { return refuse(http.StatusNotFound, "Not Found") }

func notAccessible() error {
	return refuse(http.StatusForbidden, "Resource not accessible by integration")
}

func writeError(w http.ResponseWriter, err error) {
	r := &refusal{status: http.StatusInternalServerError, message: err.Error()}
	errors.As(err, &r)
	reply := object{"message": r.message, "documentation_url": "https://docs.github.com/rest", "status": strconv.Itoa(r.status)}
	if r.code != "" {
		reply["message"], reply["errors"] = "Validation Failed", []object{{"code": r.code, "message": r.message}}
	}
	writeJSON(w, r.status, reply)
}

func writeJSON(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // the client has gone, or the status takes no body
}

func (f *Forge) serve(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, forge: f, header: w.Header(), site: "http://" + r.Host}
		if r.TLS != nil {
			c.site = "https://" + r.Host
		}
		if c.api = c.site; strings.HasPrefix(r.RequestURI, enterprisePrefix+"/") {
			c.api += enterprisePrefix
		}
		var reply any
		var err error
		if c.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, 4<<20)); err == nil {
			reply, err = f.answer(c, rt)
		}
		if err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, rt.status, reply)
		}
	}
}

func (f *Forge) answer(c *call, rt route) (any, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.authenticate(c.Request)
	if err != nil {
		return nil, err
	}
	c.user = a.user
	if name := c.PathValue("repo"); name != "" {
		if c.repo = f.visible(c.PathValue("owner")+"/"+name, a); c.repo == nil {
			return nil, notFound()
		}
	}
	if writes := c.Method != http.MethodGet; a.user == nil && (writes || c.repo == nil) {
		return nil, refuse(http.StatusUnauthorized, "Requires authentication")
	} else if writes && a.readOnly {
		return nil, notAccessible()
	}
	if number := cmp.Or(c.PathValue("issue_number"), c.PathValue("pull_number")); number != "" {
		n, _ := strconv.Atoi(number) // 0 finds nothing
		c.issue = c.repo.issue(n)
		if c.issue == nil || c.issue.pull == nil && c.PathValue("pull_number") != "" {
			return nil, notFound()
		}
		if c.issue.pull == nil && c.repo.settings.NoIssues {
			return nil, issuesDisabled()
		}
	}
	return rt.handle(c)
}

func (c *call) decode(into any) error {
	if len(bytes.TrimSpace(c.body)) > 0 && json.Unmarshal(c.body, into) != nil {
		return refuse(http.StatusBadRequest, "Problems parsing JSON")
	}
	return nil
}

func (c *call) query(key string) string { return c.URL.Query().Get(key) }

func (c *call) number(key string, unset int) int {
	if n, err := strconv.Atoi(c.query(key)); err == nil && n > 0 {
		return n
	}
	return unset
}

func (c *call) perPage() int { return min(c.number("per_page", 30), 100) }

// link adds to the Link header this request with one parameter changed.
func (c *call) link(rel, key string, value int64) {
	query := c.URL.Query()
	query.Set(key, strconv.FormatInt(value, 10))
	to := url.URL{Path: c.URL.Path, RawQuery: query.Encode()}
	c.header.Set("Link", strings.TrimPrefix(fmt.Sprintf("%s, <%s%s>; rel=%q", c.header.Get("Link"), c.api, &to, rel), ", "))
}

// page renders the numbered page that was asked for.
func page[T any](c *call, items []T, render func(T) object) ([]object, error) {
	size := c.perPage()
	last := (len(items) + size - 1) / size
	n := min(c.number("page", 1), last+1)
	if n > 1 {
		c.link("prev", "page", int64(n-1))
	}
	if n < last {
		c.link("next", "page", int64(n+1))
		c.link("last", "page", int64(last))
	}
	return each(items[min((n-1)*size, len(items)):min(n*size, len(items))], render), nil
}

func each[T any](items []T, render func(T) object) []object {
	rendered := make([]object, len(items))
	for i, item := range items {
		rendered[i] = render(item)
	}
	return rendered
}
