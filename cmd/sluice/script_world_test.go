package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluice-ci/sluice/internal/mailsink"
)

var _ = register(map[string]command{"sink": startSink, "smtp": startSMTP, "sent": sent, "await": await, "job": job, "example": example, "replace": replace})

// inboxes holds, by script, a function that returns what the world has received.
var inboxes sync.Map

// sink starts a web server at $SINK that keeps each request as "PATH BODY". It
// never answers /hang, and serves /files/NAME from $WORK/files.
func startSink(ts *testscript.TestScript, _ bool, _ []string) {
	need(ts, false, []string{"curl"})
	var mu sync.Mutex
	var received []string
	files := http.FileServer(http.Dir(ts.Getenv("WORK")))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/files/") {
			files.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		received = append(received, r.URL.Path+" "+string(body))
		mu.Unlock()
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	}))
	ts.Defer(func() { server.CloseClientConnections(); server.Close() })
	ts.Setenv("SINK", server.Listener.Addr().String())
	inboxes.Store(ts, func() []string { mu.Lock(); defer mu.Unlock(); return slices.Clone(received) })
}

// smtp starts a mail server at $SMTP, with $SMTP_PASSWORD and the certificate
// $WORK/smtp.pem. From then on, sent and await count mails.
func startSMTP(ts *testscript.TestScript, _ bool, _ []string) {
	need(ts, false, []string{"curl"})
	sink, err := mailsink.Start()
	ts.Check(err)
	ts.Defer(sink.Close)
	ts.Setenv("SMTP", sink.Address)
	ts.Setenv("SMTP_PASSWORD", sink.Password)
	writeFile(ts, filepath.Join(ts.Getenv("WORK"), "smtp.pem"), string(sink.Certificate))
	inboxes.Store(ts, sink.Mails)
}

func received(ts *testscript.TestScript, pattern []string) []string {
	inbox, ok := inboxes.Load(ts)
	if !ok {
		ts.Fatalf("no sink yet")
	}
	match := regexp.MustCompile(strings.Join(pattern, ""))
	return slices.DeleteFunc(inbox.(func() []string)(), func(s string) bool { return !match.MatchString(s) })
}

// sent N [REGEXP] checks how many messages, of those that match, have arrived.
func sent(ts *testscript.TestScript, _ bool, args []string) {
	if got := received(ts, args[1:]); strconv.Itoa(len(got)) != args[0] {
		ts.Fatalf("%d arrived, want %s; all: %q", len(got), args[0], received(ts, nil))
	}
}

// await N [REGEXP] is sent, after waiting for them.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for end := time.Now().Add(time.Minute); strconv.Itoa(len(received(ts, args[1:]))) != args[0] && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	sent(ts, false, args)
}

// job NAME FIELD=VALUE|FIELD~REGEXP... checks that job's first entry in the one
// JSON object on stdout. A field that is not a string is matched as JSON.
func job(ts *testscript.TestScript, _ bool, args []string) {
	var printed struct{ Jobs []map[string]json.RawMessage }
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &printed))
	i := slices.IndexFunc(printed.Jobs, func(j map[string]json.RawMessage) bool { return string(j["name"]) == strconv.Quote(args[0]) })
	if i < 0 {
		ts.Fatalf("no entry for %s", args[0])
	}
	for _, want := range args[1:] {
		at := strings.IndexAny(want, "=~")
		field, value := want[:at], want[at+1:]
		got := strings.Join(strings.Fields(string(printed.Jobs[i][field])), " ")
		_ = json.Unmarshal([]byte(got), &got) // Only a string changes.
		if want[at] == '=' && got != value || want[at] == '~' && !regexp.MustCompile(value).MatchString(got) {
			ts.Fatalf("%s has %s %q, want %s", args[0], field, got, want)
		}
	}
}

// example NAME copies examples/NAME to $WORK/repo.
func example(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(filepath.Join(ts.Getenv("WORK"), "repo"), os.DirFS(filepath.Join(ts.Getenv("SOURCE"), "examples", args[0]))))
}

// replace FILE OLD NEW changes every OLD in a file, where there must be one.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	content := ts.ReadFile(args[0])
	if !strings.Contains(content, args[1]) {
		ts.Check(fmt.Errorf("%s does not hold %q", args[0], args[1]))
	}
	writeFile(ts, ts.MkAbs(args[0]), strings.ReplaceAll(content, args[1], args[2]))
}
