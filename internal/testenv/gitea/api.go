package gitea

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"
)

// A User is an account, with a token that may do all that the account may.
type User struct {
	ID    int64
	Login string
	Token string
}

// User returns the account of that name, making it on first use.
func (s *Server) User(t testing.TB, login string) User {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if u, ok := s.users[login]; ok {
		return u
	}
	var u User
	s.Call(t, User{Login: admin}, "POST", "/admin/users", Fields{
		"username": login, "email": login + "@example.com", "password": s.password, "must_change_password": false,
	}, &u)
	var token struct{ SHA1 string }
	s.Call(t, u, "POST", "/users/"+login+"/tokens", Fields{"name": "tests", "scopes": []string{"all"}}, &token)
	u.Token = token.SHA1
	s.users[login] = u
	return u
}

// Fields are a request's JSON body, named as in Gitea's API.
type Fields map[string]any

// Call sends a request to a path below APIURL, decodes the answer into out unless
// that is nil, and fails the test on anything but success.
func (s *Server) Call(t testing.TB, as User, method, path string, body Fields, out any) {
	t.Helper()
	status, answer := s.try(t, as, method, path, body)
	if status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s as %s: %d %s", method, path, as.Login, status, answer)
	}
	if out != nil {
		if err := json.Unmarshal(answer, out); err != nil {
			t.Fatalf("%s %s: %v", method, path, err)
		}
	}
}

func (s *Server) try(t testing.TB, as User, method, path string, body Fields) (int, []byte) {
	t.Helper()
	data, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	req, err := http.NewRequest(method, s.APIURL+path, bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if as.Token == "" {
		req.SetBasicAuth(as.Login, s.password)
	} else {
		req.Header.Set("Authorization", "token "+as.Token)
	}
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, answer
}

// A Repo is a repository on the server.
type Repo struct {
	ID     int64
	Name   string // "owner/name"
	GitURL string // without credentials

	server *Server
	owner  User
}

// Repo makes an empty private repository whose default branch is main, which
// allows every merge style and which the writers may push to.
func (s *Server) Repo(t testing.TB, owner User, writers ...User) *Repo {
	t.Helper()
	s.mu.Lock()
	s.repos++
	name := fmt.Sprintf("jobs-%d", s.repos)
	s.mu.Unlock()
	var made struct{ ID int64 }
	s.Call(t, owner, "POST", "/user/repos", Fields{"name": name, "private": true, "default_branch": "main"}, &made)
	r := &Repo{ID: made.ID, Name: owner.Login + "/" + name, server: s, owner: owner}
	r.GitURL = s.URL + "/" + r.Name + ".git"
	for _, u := range writers {
		r.Invite(t, u, "write")
	}
	return r
}

// Call is Server.Call for a path below the repository's.
func (r *Repo) Call(t testing.TB, as User, method, path string, body Fields, out any) {
	t.Helper()
	r.server.Call(t, as, method, "/repos/"+r.Name+path, body, out)
}

// Origin is GitURL with a user's credentials, for the git program.
func (r *Repo) Origin(as User) string {
	u, _ := url.Parse(r.GitURL)
	u.User = url.UserPassword(as.Login, as.Token)
	return u.String()
}

// Invite makes a collaborator who may "read", "write" or "admin".
func (r *Repo) Invite(t testing.TB, u User, permission string) {
	t.Helper()
	r.Call(t, r.owner, "PUT", "/collaborators/"+u.Login, Fields{"permission": permission}, nil)
}

// Set changes settings, such as allow_manual_merge, has_issues or private.
func (r *Repo) Set(t testing.TB, settings Fields) {
	t.Helper()
	all := Fields{"has_pull_requests": true} // without which Gitea ignores their settings
	for name, value := range settings {
		all[name] = value
	}
	r.Call(t, r.owner, "PATCH", "", all, nil)
}

// The verdicts of a review.
const (
	Approve        = "APPROVED"
	RequestChanges = "REQUEST_CHANGES"
	Comment        = "COMMENT"
)

// Review reviews what was last pushed to a pull request, and returns the review's id.
func (r *Repo) Review(t testing.TB, as User, pull int, verdict string) int64 {
	t.Helper()
	var review struct{ ID int64 }
	r.Call(t, as, "POST", fmt.Sprintf("/pulls/%d/reviews", pull), Fields{"event": verdict, "body": "Read it.", "commit_id": r.Settle(t, pull)}, &review)
	return review.ID
}

// Dismiss dismisses a review.
func (r *Repo) Dismiss(t testing.TB, pull int, review int64) {
	t.Helper()
	r.Call(t, r.owner, "POST", fmt.Sprintf("/pulls/%d/reviews/%d/dismissals", pull, review), Fields{"message": "No longer applies."}, nil)
}

// The styles of merge.
const (
	Merge       = "merge"
	Squash      = "squash"
	Rebase      = "rebase"
	RebaseMerge = "rebase-merge"
	FastForward = "fast-forward-only"
)

// Merge merges a pull request, and leaves its branch.
func (r *Repo) Merge(t testing.TB, as User, pull int, style string) {
	t.Helper()
	r.Settle(t, pull)
	eventually(t, func() error {
		status, answer := r.server.try(t, as, "POST", fmt.Sprintf("/repos/%s/pulls/%d/merge", r.Name, pull), Fields{"Do": style})
		switch status {
		case http.StatusOK:
			return nil
		case http.StatusMethodNotAllowed, http.StatusNotFound: // also while it is being checked
		default:
			t.Fatalf("merge #%d: %d %s", pull, status, answer)
		}
		return fmt.Errorf("merge #%d: %d %s", pull, status, answer)
	})
}

// Settle waits until an open pull request has taken in the last push to its
// branch, which Gitea does in the background, and returns its head.
func (r *Repo) Settle(t testing.TB, pull int) string {
	t.Helper()
	var p struct{ Head struct{ SHA string } }
	r.Call(t, r.owner, "GET", fmt.Sprintf("/pulls/%d", pull), nil, &p)
	eventually(t, func() error {
		var refs []struct{ Object struct{ SHA string } }
		r.Call(t, r.owner, "GET", fmt.Sprintf("/git/refs/pull/%d/head", pull), nil, &refs)
		if len(refs) != 1 || refs[0].Object.SHA != p.Head.SHA {
			return fmt.Errorf("pull request #%d has not reached %s", pull, p.Head.SHA)
		}
		return nil
	})
	return p.Head.SHA
}

func eventually(t testing.TB, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(150 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
