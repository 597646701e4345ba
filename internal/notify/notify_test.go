package notify

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/mailsink"
)

const (
	hostile = "hi <!channel> @here <https://evil.example|click> [x](y) www.evil.example\r\nBcc: eve@example.com"
	link    = "https://forge.example.com/acme/ops/issues/1"
)

func checkInert(t *testing.T, got string) {
	t.Helper()
	if !strings.Contains(got, link) || !strings.Contains(got, "hi ") {
		t.Errorf("the line or the link is missing from %q", got)
	}
	for _, live := range []string{"<!", `\u003c`, "@here", "://evil", "evil.example", "](", "\nBcc"} {
		if strings.Contains(got, live) {
			t.Errorf("%q is live in %q", live, got)
		}
	}
}

// served hands every request to a handler, so that no connection is made.
type served struct{ http.Handler }

func (s served) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestAJobsTextCannotMentionOrLink(t *testing.T) {
	requests := make(chan string, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.URL.RequestURI() + " " + string(body)
		if r.URL.Path == "/topic" {
			_, _ = io.WriteString(w, "{}")
		}
	})
	server := httptest.NewServer(handler)
	defer server.Close()
	// Slack's host is fixed.
	defer func(old http.RoundTripper) { http.DefaultTransport = old }(http.DefaultTransport)
	http.DefaultTransport = served{handler}
	host := server.Listener.Addr().String()
	for address, want := range map[string]string{
		"ntfy://" + host + "/topic?scheme=http":                             "/topic hi",
		"generic://" + host + "/hook?disabletls=yes":                        "/hook hi",
		"http://" + host + "/hook?key=1\n":                                  `/hook?key=1 {"text":"hi`,
		"slack://hook:AAAAAAAAA-BBBBBBBBB-123456789123456789123456@webhook": "/services/AAAAAAAAA/BBBBBBBBB/",
	} {
		if err := Send(t.Context(), address, hostile, link); err != nil {
			t.Fatalf("%s: %v", address, err)
		}
		got := <-requests
		if checkInert(t, got); !strings.HasPrefix(got, want) {
			t.Errorf("%s got %q, want %q first", address, got, want)
		}
	}
}

func TestAJobsTextStaysOutOfMailHeaders(t *testing.T) {
	sink, err := mailsink.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer sink.Close()
	address := "smtp://ops:" + sink.Password + "@" + sink.Address + "/?from=ops@example.com&to=ada@example.com&skiptlsverify=yes"
	if err := Send(t.Context(), address, hostile, link); err != nil {
		t.Fatal(err)
	}
	headers, body, _ := strings.Cut(sink.Mails()[0], "\r\n\r\n")
	if checkInert(t, body); !strings.Contains(headers, "Subject: Sluice") || strings.Contains(headers, "hi ") {
		t.Errorf("headers: %q", headers)
	}
	if err := Send(t.Context(), strings.Replace(address, sink.Password, "wrong", 1), "hi", link); err == nil || err.Error() != "it refused the login" {
		t.Errorf("with a wrong password: %v", err)
	}
}

func TestErrorsHoldNoPartOfTheAddress(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.Path, http.StatusForbidden)
	}))
	defer refusing.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	for address, want := range map[string]string{
		refusing.URL + "/hunter2": "it answered 403 Forbidden",
		closed.URL + "/hunter2":   "it refused the connection",
	} {
		for _, err := range []error{Send(t.Context(), address, "hi", link), Ping(t.Context(), address)} {
			if err == nil || err.Error() != want {
				t.Errorf("%s: %v, want %s", address, err, want)
			}
		}
	}
	for _, address := range []string{"hunter2", "hunter2://x", "slack://hunter2@webhook", "smtp://hunter2@localhost/?to=a@example.com", "http://[hunter2"} {
		if err := Check(address); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestASilentServerDoesNotHangTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	answer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cancel(); <-answer }))
	defer server.Close()
	defer close(answer)
	if err := Send(ctx, server.URL, "hi", link); err == nil {
		t.Error("a message that was never answered counts as delivered")
	}
}
