package sandbox

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const mostNames = 4096

// serveNames answers the job's DNS queries itself. None is passed on.
func (g *gateway) serveNames() error {
	socket, err := g.bound(unix.SOCK_DGRAM, netip.AddrPortFrom(netip.MustParseAddr(nameServer), 53))
	if err != nil {
		return err
	}
	defer socket.Close()
	packets, err := net.FilePacketConn(socket)
	if err != nil {
		return err
	}
	conn, query := packets.(*net.UDPConn), make([]byte, 1500)
	g.answering.Go(func() {
		defer conn.Close()
		g.untilDrained(conn, func() error {
			n, from, err := conn.ReadFromUDPAddrPort(query)
			if err != nil {
				return err
			}
			if reply, err := g.reply(query[:n]); err == nil {
				_, _ = conn.WriteToUDPAddrPort(reply, from) // a resolver asks again
			}
			return nil
		})
	})
	return nil
}

func (g *gateway) reply(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	if header.Response {
		return nil, errors.New("not a query")
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	addr, ok := g.addressOf(strings.TrimSuffix(strings.ToLower(question.Name.String()), "."))
	if !ok {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 3600},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply.Pack()
}

// addressOf gives an allowed name an address in the job's network, and opens its
// allowed ports there. Any other name does not resolve, so its refusal has no port.
func (g *gateway) addressOf(name string) (netip.Addr, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if addr, ok := g.addresses[name]; ok {
		return addr, true
	}
	if !isHostName(name) || strings.HasSuffix(name, ".arpa") {
		return netip.Addr{}, false
	}
	if !slices.ContainsFunc(g.rules, func(r rule) bool { return r.names(name) }) {
		g.record.unresolved(name)
		return netip.Addr{}, false
	}
	if len(g.addresses) == mostNames {
		g.record.refuse("further hosts", "one job may look up at most 4096 names")
		return netip.Addr{}, false
	}
	g.last = g.last.Next()
	for slices.ContainsFunc(g.rules, func(r rule) bool { return r.literal == g.last }) {
		g.last = g.last.Next()
	}
	g.addresses[name], g.names[g.last] = g.last, name
	for _, r := range g.rules {
		if !r.names(name) {
			continue
		}
		if err := g.listen(g.last, name, r); err != nil && g.ended.Err() == nil {
			g.record.refuse(g.record.address(name, r.port), "the sandbox could not listen for it: "+err.Error())
		}
	}
	return g.last, true
}
