// Package notify sends one line and a link to Slack, ntfy, mail or a webhook.
// An address is a secret, so no error holds any part of one.
package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/slack"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ntfy"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/specialized/generic"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"github.com/sluice-ci/sluice/internal/text"
)

const (
	timeout = 15 * time.Second
	maxLine = 400
)

// Check says whether Send could use address. It makes no request.
func Check(address string) error {
	_, err := open(address)
	return err
}

// Send delivers line, which may hold a job's text, and link, which must not.
func Send(ctx context.Context, address, line, link string) error {
	service, err := open(address)
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		return discreet(ctx.Err())
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The library takes no context, and some of its services never give up.
	done := make(chan error, 1)
	go func() { done <- service.Send(strings.TrimSpace(inert(line)+" "+link), nil) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return discreet(err)
}

// Ping tells a monitor that we are alive.
func Ping(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return discreet(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return discreet(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("it answered %s", statusWords(response.StatusCode))
	}
	return nil
}

func open(address string) (types.Service, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" {
		return nil, errors.New("it is not a URL")
	}
	var service types.Service
	switch u.Scheme {
	case slack.Scheme:
		service = &slack.Service{}
	case ntfy.Scheme:
		service = &ntfy.Service{}
	case generic.Scheme:
		service = &generic.Service{}
	case smtp.Scheme:
		service = &smtp.Service{}
	case "https", "http":
		return webhook(u)
	default:
		return nil, errors.New("it does not start with slack://, ntfy://, smtp://, generic:// or https://")
	}
	if service.Initialize(u, nil) != nil {
		return nil, fmt.Errorf("it is not a complete %s:// URL", u.Scheme)
	}
	if mail, ok := service.(*smtp.Service); ok && mail.Config.Subject == "" {
		mail.Config.Subject = "Sluice"
	}
	return service, nil
}

// webhook posts {"text": …}, which is what the incoming webhooks of chat services take.
func webhook(u *url.URL) (types.Service, error) {
	service := &generic.Service{}
	if service.Initialize(u, nil) != nil {
		return nil, errors.New("it is not a webhook's URL")
	}
	service.Config.DisableTLS, service.Config.Template, service.Config.MessageKey = u.Scheme == "http", generic.JSONTemplate, "text"
	return service, nil
}

// inert keeps a chat service from finding a mention or a link in line. A word
// joiner, which is invisible, breaks up what they look for.
func inert(line string) string {
	const joiner = '\u2060'
	runes := []rune(text.Clip(text.Line(line), maxLine))
	var b strings.Builder
	for i, r := range runes {
		switch {
		case r == '<':
			b.WriteRune('‹')
		case r == '>':
			b.WriteRune('›')
		case strings.ContainsRune("@#.:]&", r) && i+1 < len(runes) && !unicode.IsSpace(runes[i+1]):
			b.WriteRune(r)
			b.WriteRune(joiner)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// discreet rewords an error in words of our own, since those of the library and
// of net/http quote the address.
func discreet(err error) error {
	if err == nil {
		return nil
	}
	said := strings.ToLower(err.Error())
	for code := http.StatusBadRequest; code < 600; code++ {
		if http.StatusText(code) != "" && strings.Contains(said, strings.ToLower(statusWords(code))) {
			return fmt.Errorf("it answered %s", statusWords(code))
		}
	}
	for _, known := range [][2]string{
		{"no such host", "its host is unknown"}, {"refused", "it refused the connection"},
		{"certificate", "its certificate is not trusted"}, {"authenticat", "it refused the login"},
		{"deadline", "it did not answer in time"}, {"timeout", "it did not answer in time"}, {"canceled", "the run was interrupted"},
	} {
		if strings.Contains(said, known[0]) {
			return errors.New(known[1])
		}
	}
	return errors.New("it did not take the message")
}

func statusWords(code int) string { return fmt.Sprintf("%d %s", code, http.StatusText(code)) }
