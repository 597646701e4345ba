package sandbox

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const localhost = "localhost"

// A rule is a parsed Destination.
type rule struct {
	host     string // a name, "*.suffix", "*" or an address
	port     uint16
	literal  netip.Addr // valid if host is an address
	internal bool
	standIn  string
}

// parseRules returns the rules, with the one that should win an overlap first.
func parseRules(allow []Destination, holdsSecrets bool) ([]rule, error) {
	var rules []rule
	for _, d := range allow {
		r, ok := parseAddress(d.Address)
		if !ok {
			return nil, fmt.Errorf("%q is not a host:port", d.Address)
		}
		if r.host == "*" && holdsSecrets {
			return nil, fmt.Errorf("%s is only for a job that holds no secret", d.Address)
		}
		if to, _ := parseAddress(d.StandIn); d.StandIn != "" && to.host != localhost && !to.literal.IsLoopback() {
			return nil, fmt.Errorf("the stand-in for %s must be a loopback address and port, not %q", d.Address, d.StandIn)
		}
		r.internal, r.standIn = d.Internal, d.StandIn
		rules = append(rules, r)
	}
	first := func(a, b bool) int { return strings.Compare(strconv.FormatBool(b), strconv.FormatBool(a)) }
	slices.SortStableFunc(rules, func(a, b rule) int {
		return cmp.Or(first(a.standIn != "", b.standIn != ""), first(!a.wildcard(), !b.wildcard()), first(a.internal, b.internal), len(b.host)-len(a.host))
	})
	return rules, nil
}

func parseAddress(address string) (rule, bool) {
	host, digits, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(digits, 10, 16)
	r := rule{host: strings.TrimSuffix(strings.ToLower(host), "."), port: uint16(port)}
	if err != nil || port == 0 {
		return rule{}, false
	}
	if literal, err := netip.ParseAddr(host); err == nil {
		r.literal = literal.Unmap()
		r.host = r.literal.String()
		return r, isUnicast(r.literal) && literal.Zone() == ""
	}
	return r, r.host == "*" || isHostName(strings.TrimPrefix(r.host, "*."))
}

func isHostName(name string) bool {
	if _, err := netip.ParseAddr(name); err == nil {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "."), func(label string) bool {
		return label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
	})
}

func (r rule) wildcard() bool { return strings.HasPrefix(r.host, "*") }

// names reports whether the rule covers a lower-case host name.
func (r rule) names(name string) bool {
	if suffix, ok := strings.CutPrefix(r.host, "*"); ok {
		return strings.HasSuffix(name, suffix)
	}
	return r.host == name
}

// permits reports whether a host that the rule covers may be reached at addr.
func (r rule) permits(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	switch {
	case r.standIn != "", r.host == localhost:
		return addr.IsLoopback()
	case r.literal.IsValid():
		return addr == r.literal
	case r.internal && !r.wildcard():
		return isUnicast(addr)
	}
	return isPublic(addr)
}

func isUnicast(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() || addr.IsLoopback() || addr.IsLinkLocalUnicast()
}

func isPublic(addr netip.Addr) bool {
	in := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	if in("64:ff9b::/96") { // NAT64 carries an IPv4 address
		return isPublic(netip.AddrFrom4([4]byte(addr.AsSlice()[12:])))
	}
	if !addr.IsGlobalUnicast() || addr.IsPrivate() || addr.Is6() && !in("2000::/3") {
		return false
	}
	return !slices.ContainsFunc([]string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"168.63.129.16/32",       // Azure's host agent, which hosted runners can reach
		"2001::/32", "2002::/16", // tunnels to IPv4
	}, in)
}
