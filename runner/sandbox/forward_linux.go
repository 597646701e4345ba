package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// lingerTime is how long a server has to hang up once the job's side is gone.
	lingerTime = 500 * time.Millisecond
)

var errNotPublic = errors.New("not a public address")

// forward joins a job's connection to one that it opens to host.
func (g *gateway) forward(inside *net.TCPConn, host string, r rule) {
	defer inside.Close()
	address := g.record.address(host, r.port)
	outside, err := g.dial(host, r)
	if err != nil {
		g.record.refuse(address, dialHint(err))
		_ = inside.SetLinger(0) // a reset, where a close would pass for an empty answer
		return
	}
	defer outside.Close()
	defer context.AfterFunc(g.ctx, func() {
		_ = outside.SetLinger(0)
		outside.Close()
		inside.Close()
	})()

	var received int64
	downloaded := make(chan struct{})
	go func() {
		defer close(downloaded)
		var err error
		if received, err = io.Copy(inside, outside); err == nil {
			_ = inside.CloseWrite()
			return
		}
		// What the job has already sent still goes out; then it gets the reset.
		_, _ = inside.SetLinger(0), inside.CloseRead()
	}()
	sent, err := io.Copy(outside, inside)
	_ = outside.CloseWrite()
	if err == nil {
		// The job may only have closed its half, and be waiting for the answer.
		select {
		case <-downloaded:
		case <-g.ended.Done():
		}
	}
	_ = outside.SetReadDeadline(time.Now().Add(lingerTime))
	_ = inside.SetWriteDeadline(time.Now().Add(lingerTime))
	<-downloaded
	g.record.reach(address, sent, received)
}

// dial judges each address after the name was resolved and just before it is
// connected to, so a name cannot change its meaning in between.
func (g *gateway) dial(host string, r rule) (*net.TCPConn, error) {
	dialer := net.Dialer{
		Timeout:  dialTimeout,
		Resolver: g.sandbox.resolver,
		Control: func(_, address string, _ syscall.RawConn) error {
			if to, err := netip.ParseAddrPort(address); err != nil || !r.permits(to.Addr()) {
				return errNotPublic
			}
			return nil
		},
	}
	if r.wildcard() {
		host += "." // the job's choice of name must not meet the host's search domains
	}
	target := net.JoinHostPort(host, strconv.Itoa(int(r.port)))
	if r.standIn != "" {
		target = r.standIn
	}
	conn, err := dialer.DialContext(g.ctx, "tcp", target)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// dialHint says why a dial failed without repeating a name that the job chose.
func dialHint(err error) string {
	if errors.Is(err, errNotPublic) {
		return "it resolves to a loopback, private or link-local address; if that is meant, name the host exactly and set internal: true on the effect"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "it is allowed, but its name did not resolve"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return "it is allowed, but connecting failed: " + errno.Error()
	}
	return "it is allowed, but did not answer in time"
}
