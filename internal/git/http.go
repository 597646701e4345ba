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
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// maxSilence ends a request on which no byte has moved.
const maxSilence = 2 * time.Minute

// An endpoint is a repository's HTTP address, with its credentials.
type endpoint struct {
	home           url.URL // only this scheme and host get the credentials
	user, password string
	maxReply       int64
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

// An exchange carries the requests of one go-git session. It keeps the reason
// for a failure, which go-git passes on only as text.
type exchange struct {
	*endpoint
	fault error
	reply []byte
}

func (x *exchange) client() transport.Transport { return githttp.NewClient(&http.Client{Transport: x}) }

// RoundTrip adds the credentials, and reads the whole reply within the limits.
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	defer cancel(nil)
	watchdog := time.AfterFunc(maxSilence, func() { cancel(errors.New("it stopped answering")) })
	defer watchdog.Stop()
	if req = req.Clone(ctx); req.Body != nil {
		req.Body = watched{req.Body, watchdog}
	}
	req.Header.Set("User-Agent", "git/2.0 (sluice)") // some servers route on the prefix
	if req.URL.Scheme == x.home.Scheme && strings.EqualFold(req.URL.Host, x.home.Host) && x.user != "" {
		req.SetBasicAuth(x.user, x.password)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		if x.fault = x.status(resp); x.fault != nil {
			return nil, x.fault
		}
		x.reply, err = io.ReadAll(io.LimitReader(watched{resp.Body, watchdog}, x.maxReply+1))
	}
	switch {
	case err != nil:
		x.fault = fmt.Errorf("%w: %s: %w", ErrUnreachable, &x.home, err)
	case int64(len(x.reply)) > x.maxReply:
		x.fault = fmt.Errorf("one fetch from %s is over the limit of %d MiB", &x.home, x.maxReply>>20)
	default:
		resp.Body = io.NopCloser(bytes.NewReader(x.reply))
		return resp, nil
	}
	return nil, x.fault
}

func (e *endpoint) status(resp *http.Response) error {
	status := fmt.Sprintf("%s answered %d %s", &e.home, resp.StatusCode, http.StatusText(resp.StatusCode))
	switch code := resp.StatusCode; {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return fmt.Errorf("%w: %s", ErrUnreachable, status)
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound:
		return fmt.Errorf("%w: %s\nhint: check the address, and that the token may read and write this repository's contents", ErrDenied, status)
	case code != http.StatusOK && code/100 != 3:
		return errors.New(status)
	}
	return nil
}

// explain gives a class to an error of the session.
func (x *exchange) explain(err error) error {
	if err == nil || x.fault != nil {
		return x.fault
	}
	start := string(x.reply[:min(len(x.reply), 2000)])
	switch said := x.quote(err.Error()); {
	case strings.Contains(err.Error(), "http redirect"):
		return fmt.Errorf("%w: %s redirects to a sign-in page, to an insecure address or too often", ErrDenied, &x.home)
	case strings.Contains(start, "ERR ") && (strings.Contains(said, "not our ref") || strings.Contains(said, "not valid")):
		return fmt.Errorf("%w from %s: %s", ErrMissing, &x.home, said)
	case strings.Contains(start, "ERR "):
		return fmt.Errorf("%w: %s", ErrDenied, said)
	case strings.Contains(start, "object-format=sha256"):
		return fmt.Errorf("%s uses sha256 object names, and Sluice reads only SHA-1 repositories", &x.home)
	case strings.Trim(start[:min(len(start), 4)], "0123456789abcdef") != "":
		return fmt.Errorf("%s does not answer as a git server does\nhint: check the address", &x.home)
	default:
		return fmt.Errorf("%w: the reply from %s ended early: %s", ErrUnreachable, &x.home, said)
	}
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
	io.ReadCloser
	timer *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.timer.Reset(maxSilence)
	return w.ReadCloser.Read(p)
}
