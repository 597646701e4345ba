package cue

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	anyHost          = "*:443"
	defaultMaxPerDay = 20
)

func (r *report) effect(v *value) *Effect {
	e := &Effect{
		Name: v.Name, Kind: Kind(v.get("kind").text()),
		Secrets:    sortedSet(v.get("secrets").texts()),
		Reversible: v.get("reversible").bool(), Outbound: v.get("outbound").bool(),
		Idempotent: v.get("idempotent").bool(), Internal: v.get("internal").bool(),
		MaxPerDay: v.get("maxPerDay").int(), Budget: v.get("budget").int(),
	}
	reachesPeople := e.Kind == SendsEmail || e.Kind == Publishes
	if e.Reversible && (reachesPeople || e.Kind.SingleUse()) {
		r.add(v.at("reversible"), string(e.Kind)+" is always irreversible", "remove this field")
	}
	if !e.Outbound && reachesPeople {
		r.add(v.at("outbound"), string(e.Kind)+" is always outbound", "remove this field")
	}
	if e.MaxPerDay == 0 && (!e.Reversible || e.Outbound) {
		e.MaxPerDay = defaultMaxPerDay
	}
	for _, host := range v.get("hosts").kids() {
		clean, err := cleanHost(host.Text)
		if err != nil {
			// Not quoted: a pasted URL may hold a password.
			r.add(host, err.Error(), `write a host and a port, as in "smtp.example.com:587", "*.example.com:443" or "[::1]:5432"`)
		}
		e.Hosts = append(e.Hosts, clean)
	}
	e.Hosts = sortedSet(e.Hosts)
	for _, secret := range v.get("secrets").kids() {
		r.secretName(secret)
	}
	if len(e.Secrets) > 0 && slices.Contains(e.Hosts, anyHost) {
		r.add(v.at("hosts"), anyHost+" would let its secrets go to any host", "name the hosts, or drop the secrets")
	}
	return e
}

func (r *report) secretName(v *value) {
	name := strings.ToUpper(v.text())
	// Gitea and Forgejo give the workflow's own token these names too.
	forgeToken := name == "GH_TOKEN" || name == "GITEA_TOKEN" || name == "FORGEJO_TOKEN"
	if setByRunner(name) || forgeToken || strings.HasPrefix(name, "GITHUB_") || strings.HasPrefix(name, "ACTIONS_") {
		r.add(v, quote(v.Text)+" is reserved for Sluice and the CI system", "store a secret of its own under another name")
	}
}

// setByRunner reports whether the job protocol owns the variable.
func setByRunner(name string) bool {
	return name == "PATH" || name == "HOME" || name == "TMPDIR" || name == "LANG" || strings.HasPrefix(name, "SLUICE_")
}

// cleanHost returns the one spelling of a host:port.
func cleanHost(hostPort string) (string, error) {
	if strings.ContainsAny(hostPort, "/@") {
		return "", errors.New("is a URL, not a host and a port")
	}
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return "", errors.New("is not of the form host:port")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("its port is not a number from 1 to 65535")
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		if addr = addr.Unmap(); addr.IsUnspecified() || addr.IsMulticast() {
			return "", errors.New("is not the address of one host")
		}
		return netip.AddrPortFrom(addr, uint16(port)).String(), nil
	}
	host = strings.TrimSuffix(host, ".")
	clean := fmt.Sprintf("%s:%d", strings.ToLower(host), port)
	if host == "*" {
		if clean != anyHost {
			return "", errors.New("any host is allowed only as " + anyHost)
		}
		return clean, nil
	}
	name, wild := strings.CutPrefix(host, "*.")
	labels := strings.Split(name, ".")
	last := labels[len(labels)-1]
	switch {
	case len(name) > 253 || slices.ContainsFunc(labels, badHostLabel):
		return "", errors.New("its host is not a name of ASCII letters, digits, - and dots (use the xn-- form of other names)")
	case last[0] >= '0' && last[0] <= '9' && (len(labels) > 1 || strings.Trim(strings.ToLower(last), "0123456789abcdefx") == ""):
		// Resolvers read 127.1 and 0x7f000001 as addresses.
		return "", errors.New("its host is neither a name nor an IP address in the usual form")
	case wild && len(labels) < 2:
		return "", errors.New("its wildcard covers a whole top-level domain")
	}
	return clean, nil
}

func badHostLabel(label string) bool {
	return label == "" || len(label) > 63 || label[0] == '-' || label[len(label)-1] == '-' ||
		strings.ContainsFunc(label, func(r rune) bool { return r != '-' && !isWordChar(r) })
}
