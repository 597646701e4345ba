// Package rest is what the forge adapters share: an HTTP client that retries,
// waits out rate limits and keeps its token at home, and the limits on lists.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice-ci/sluice/internal/forge"
)

const (
	maxTries       = 4
	maxRedirects   = 5
	attemptTimeout = 30 * time.Second
	// patience is the most that one call spends on waiting and trying again. It
	// fits the minute that a rate limit asks for when it names no time.
	patience = 90 * time.Second
	// maxBody fits a full page of issues of the greatest length.
	maxBody = 32 << 20
)

// NewClient returns a client for the API at apiURL, and that URL without a last
// slash. Every answer but a success or a redirect comes back as an error, which
// wraps one of forge's where it can.
func NewClient(apiURL, scheme, token string) (*http.Client, *url.URL, error) {
	api, err := url.Parse(strings.TrimRight(apiURL, "/"))
	if err != nil || api.Host == "" || api.User != nil || api.Scheme != "http" && api.Scheme != "https" {
		return nil, nil, errors.New("the forge's API address must be an http or https URL without credentials")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, nil, errors.New("the token holds a space or a character that no token has\nhint: copy it again")
	}
	t := &transport{api: api}
	if token != "" {
		t.authorization = scheme + " " + token
	}
	return &http.Client{Transport: t, CheckRedirect: checkRedirect}, api, nil
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("the forge keeps redirecting")
	}
	// Following it would turn the write into a read that seems to succeed.
	if req.Method != via[0].Method {
		return errors.New("the repository has moved\nhint: update the origin remote")
	}
	return nil
}

type transport struct {
	api           *url.URL
	authorization string
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close() // each attempt sends a copy
	}
	if req.URL.Scheme != t.api.Scheme || !strings.EqualFold(req.URL.Host, t.api.Host) {
		return nil, fmt.Errorf("the forge redirected away from %s://%s, and the token goes nowhere else\nhint: if it has moved, update the origin remote", t.api.Scheme, t.api.Host)
	}
	ctx := req.Context()
	budget := patience
	if deadline, ok := ctx.Deadline(); ok {
		budget = max(min(budget, time.Until(deadline)), 1)
	}
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.Multiplier = 200*time.Millisecond, 2.5
	return backoff.Retry(ctx, func() (*http.Response, error) {
		resp, err := t.attempt(req)
		switch {
		case err == nil:
			return resp, nil
		case errors.Is(ctx.Err(), context.Canceled):
			return nil, backoff.Permanent(ctx.Err())
		case ctx.Err() != nil || !repeatable(req.Method, err):
			return nil, backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(pause), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(budget))
}

// repeatable lets a create be sent again only if it surely had no effect.
func repeatable(method string, err error) bool {
	if method != http.MethodPost {
		return errors.Is(err, forge.ErrUnreachable)
	}
	_, limited := errors.AsType[*backoff.RetryAfterError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return limited || op != nil && op.Op == "dial"
}

// attempt reads the whole answer, so that one cut short is a fault to retry.
func (t *transport) attempt(original *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(original.Context(), attemptTimeout)
	defer cancel()
	req := original.Clone(ctx)
	if req.GetBody != nil {
		var err error
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	req.Header.Set("User-Agent", "sluice")
	if t.authorization != "" {
		req.Header.Set("Authorization", t.authorization)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", forge.ErrUnreachable, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", forge.ErrUnreachable, err)
	case len(body) > maxBody:
		return nil, fmt.Errorf("the forge's answer is over the limit of %d MiB", maxBody>>20)
	case resp.StatusCode >= http.StatusBadRequest:
		return nil, refusal(resp, body, t.authorization != "")
	case len(body) == 0 && (req.Method == http.MethodPut || req.Method == http.MethodDelete):
		// Nothing is read from these answers, and most have nothing to say.
	case resp.StatusCode < http.StatusMultipleChoices && !json.Valid(body):
		// The SDKs would take an empty answer for an empty list.
		return nil, fmt.Errorf("%w: its answer is not JSON but %q\nhint: check SLUICE_FORGE and the API's address",
			forge.ErrUnreachable, cmp.Or(resp.Header.Get("Content-Type"), "untyped"))
	}
	resp.Body, resp.Request = io.NopCloser(bytes.NewReader(body)), original
	return resp, nil
}
