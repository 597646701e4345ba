package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice-ci/sluice/internal/forge"
	"github.com/sluice-ci/sluice/internal/text"
)

// refusal turns an answer of 400 or above into an error.
func refusal(resp *http.Response, body []byte, hasToken bool) error {
	message := messageOf(body)
	said := strings.TrimSpace(fmt.Sprintf("%d %s", resp.StatusCode, message))
	if wait, limited := rateLimit(resp, message); limited {
		return fmt.Errorf("%w: its rate limit is spent (%d), %w", forge.ErrUnreachable, resp.StatusCode, &backoff.RetryAfterError{Duration: wait})
	}
	hint := ""
	if !hasToken {
		hint = "\nhint: there is no token; set SLUICE_TOKEN"
	}
	switch code := resp.StatusCode; {
	case code >= http.StatusInternalServerError || code == http.StatusRequestTimeout:
		return fmt.Errorf("%w: %s", forge.ErrUnreachable, said)
	case code == http.StatusUnauthorized && hasToken:
		return fmt.Errorf("%w: %s\nhint: the token is wrong or has expired; set SLUICE_TOKEN", forge.ErrForbidden, said)
	case code == http.StatusNotFound, code == http.StatusGone && strings.Contains(message, "deleted"):
		return fmt.Errorf("%w: %s%s", forge.ErrNotFound, said, hint)
	// Gone: issues are turned off. Locked: the repository is archived.
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusGone, code == http.StatusLocked:
		return fmt.Errorf("%w: %s%s", forge.ErrForbidden, said, hint)
	}
	return fmt.Errorf("the forge answered %s", said)
}

func messageOf(body []byte) string {
	var answer struct {
		Message string
		Errors  []struct{ Message string }
	}
	_ = json.Unmarshal(body, &answer) // a proxy's page has no message
	for _, e := range answer.Errors {
		if e.Message != "" {
			answer.Message += ": " + e.Message
		}
	}
	return text.Clip(text.Line(answer.Message), 300)
}

// rateLimit tells a rate limit from a lack of permission, and how long it lasts.
func rateLimit(resp *http.Response, message string) (time.Duration, bool) {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return 0, false
	}
	// Times are the forge's, so measure them by its clock.
	now := Clock(resp)
	if now.IsZero() {
		now = time.Now()
	}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	until, err := http.ParseTime(after)
	exhausted := resp.Header.Get("X-RateLimit-Remaining") == "0"
	if err != nil && exhausted {
		var reset int64
		reset, err = strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64)
		until = time.Unix(reset, 0)
	}
	if err == nil {
		return min(max(until.Sub(now), time.Second), 24*time.Hour).Round(time.Second), true
	}
	return time.Minute, exhausted || resp.StatusCode == http.StatusTooManyRequests || strings.Contains(strings.ToLower(message), "rate limit")
}

// Clock returns the forge's time when it answered, or zero.
func Clock(resp *http.Response) time.Time {
	at, _ := http.ParseTime(resp.Header.Get("Date"))
	return at
}
