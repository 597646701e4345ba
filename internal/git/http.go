package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice-ci/sluice/internal/git/internal/odb"
)

const (
	maxRedirects = 5
	// maxSilence ends a request on which no byte has moved.
	maxSilence = 2 * time.Minute
)

// An endpoint is a repository's HTTP address, with its credentials.
type endpoint struct {
	client         *http.Client
	home           url.URL // only this scheme and host get the credentials
	user, password string
	maxReply       int64

	mu   sync.Mutex
	base url.URL // where redirects have led
}

func newEndpoint(u *url.URL, token string) *endpoint {
	e := &endpoint{home: *u, user: "x-access-token", password: token, maxReply: odb.MaxPack}
	if token == "" {
		e.user = u.User.Username()
		e.password, _ = u.User.Password()
	}
	e.home.User, e.home.Path = nil, strings.TrimSuffix(u.Path, "/")
	e.base = e.home
	// The client would turn a redirected POST into a GET.
	e.client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return e
}

func briefly() []backoff.RetryOption {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.Multiplier = 100*time.Millisecond, 3
	return []backoff.RetryOption{backoff.WithBackOff(pause), backoff.WithMaxTries(4)}
}

// retry repeats a read while the server is unreachable.
func retry[T any](ctx context.Context, read func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		v, err := read()
		if !errors.Is(err, ErrUnreachable) {
			err = backoff.Permanent(err)
		}
		return v, err
	}, briefly()...)
}

// call posts body to a service, or with a nil body asks what the service offers.
func (e *endpoint) call(ctx context.Context, service string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(maxSilence, func() { cancel(errors.New("it stopped answering")) })
	defer watchdog.Stop()
	method, suffix, query := http.MethodPost, "/"+service, ""
	if body == nil {
		method, suffix, query = http.MethodGet, "/info/refs", "service="+service
	}
	e.mu.Lock()
	base := e.base
	e.mu.Unlock()
	for range maxRedirects {
		target := url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path + suffix, RawQuery: query}
		req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		if body != nil {
			req.Body = io.NopCloser(watched{req.Body, watchdog})
			req.Header.Set("Content-Type", "application/x-"+service+"-request")
			req.Header.Set("Accept", "application/x-"+service+"-result")
		}
		req.Header.Set("User-Agent", "git/2.0 (sluice)") // some servers route on the prefix
		if service == uploadPack {
			req.Header.Set("Git-Protocol", "version=2")
		}
		if base.Scheme == e.home.Scheme && base.Host == e.home.Host && e.user != "" {
			req.SetBasicAuth(e.user, e.password)
		}
		resp, err := e.client.Do(req)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		next, err := resp.Location()
		if err != nil || resp.StatusCode/100 != 3 {
			defer resp.Body.Close()
			return e.reply(resp, watchdog)
		}
		resp.Body.Close()
		moved, ok := strings.CutSuffix(next.Path, suffix)
		if !ok || next.Scheme != base.Scheme && next.Scheme != "https" {
			return nil, fmt.Errorf("%w: %s redirects to a sign-in page or an insecure address", ErrDenied, &e.home)
		}
		base = url.URL{Scheme: next.Scheme, Host: next.Host, Path: moved}
		e.mu.Lock()
		e.base = base
		e.mu.Unlock()
	}
	return nil, fmt.Errorf("%s redirects too often", &e.home)
}

func (e *endpoint) reply(resp *http.Response, watchdog *time.Timer) ([]byte, error) {
	status := fmt.Sprintf("%s answered %d %s", &e.home, resp.StatusCode, http.StatusText(resp.StatusCode))
	switch code := resp.StatusCode; {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return nil, fmt.Errorf("%w: %s", ErrUnreachable, status)
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound:
		return nil, fmt.Errorf("%w: %s\nhint: check the address, and that the token may read and write this repository's contents", ErrDenied, status)
	case code != http.StatusOK:
		return nil, errors.New(status)
	}
	data, err := io.ReadAll(io.LimitReader(watched{resp.Body, watchdog}, e.maxReply+1))
	if err != nil {
		return nil, fmt.Errorf("%w: read from %s: %w", ErrUnreachable, &e.home, err)
	}
	if int64(len(data)) > e.maxReply {
		return nil, fmt.Errorf("one fetch from %s is over the limit of %d MiB", &e.home, e.maxReply>>20)
	}
	return data, nil
}

// quote makes the server's words safe for an error.
func (e *endpoint) quote(said string) string {
	if e.password != "" {
		said = strings.ReplaceAll(said, e.password, "***")
	}
	return fmt.Sprintf("%.500q", strings.Join(strings.Fields(said), " "))
}

// watched puts off a timer whenever bytes move.
type watched struct {
	io.Reader
	timer *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.timer.Reset(maxSilence)
	return w.Reader.Read(p)
}
