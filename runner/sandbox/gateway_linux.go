package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// nameServer is the first address of a range that the internet does not
	// route. Each name that a job asks for gets one of those that follow.
	nameServer = "198.18.0.1"
	// drainTime is how long what a job sent just before it ended has to get out.
	drainTime = 5 * time.Second
	// mostConnections are open at once; further ones wait.
	mostConnections = 256
)

// A gateway is the only way out of a job's network. That network has no
// interface but loopback, on which every address is local. The gateway listens
// there on just the allowed addresses and ports, and dials out from the runner.
type gateway struct {
	sandbox *Sandbox
	process int
	rules   []rule
	record  *record
	// ctx ends every connection at once; ended only says that the job is gone.
	ctx, ended  context.Context
	cut, end    context.CancelFunc
	answering   sync.WaitGroup // the name server
	forwarding  sync.WaitGroup
	connections chan struct{}

	mu        sync.Mutex
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
	last      netip.Addr
	listening map[netip.AddrPort]bool
}

func (s *Sandbox) openGateway(ctx context.Context, j *job, rules []rule, secrets *masker) (*gateway, error) {
	g := &gateway{
		sandbox: s, process: j.process, rules: rules, record: newRecord(secrets),
		connections: make(chan struct{}, mostConnections),
		addresses:   map[string]netip.Addr{}, names: map[netip.Addr]string{}, listening: map[netip.AddrPort]bool{},
		last: netip.MustParseAddr(nameServer),
	}
	g.ctx, g.cut = context.WithCancel(ctx)
	g.ended, g.end = context.WithCancel(context.Background())
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	g.names[loopback] = localhost
	errs := []error{g.configureAddresses(), g.watchRefusals()}
	for _, r := range rules {
		if r.literal.IsValid() {
			errs = append(errs, g.listen(r.literal, r.host, r))
		} else if r.host == localhost {
			errs = append(errs, g.listen(loopback, r.host, r))
		}
	}
	if err := errors.Join(append(errs, g.serveNames())...); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// finish lets the last bytes out, once the job has ended, and returns the record.
func (g *gateway) finish() ([]Traffic, []Refusal) {
	defer time.AfterFunc(drainTime, g.cut).Stop()
	g.end()
	g.answering.Wait()
	g.forwarding.Wait()
	return g.record.report()
}

func (g *gateway) close() {
	g.cut()
	g.finish()
}

// socket makes one in the job's network.
func (g *gateway) socket(domain, kind, protocol int) (*os.File, error) {
	conn, fds, err := g.sandbox.ask(request{Socket: [3]int{domain, kind, protocol}}, g.process)
	if err != nil {
		return nil, err
	}
	conn.Close()
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

func (g *gateway) bound(kind int, at netip.AddrPort) (*os.File, error) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
	domain := unix.AF_INET6
	if at.Addr().Is4() {
		domain, address = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	socket, err := g.socket(domain, kind, 0)
	if err != nil {
		return nil, err
	}
	fd := int(socket.Fd())
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1), unix.Bind(fd, address)); err != nil {
		socket.Close()
		return nil, fmt.Errorf("binding %s: %w", at, err)
	}
	return socket, nil
}

// listen forwards connections to addr, on the rule's port, to host. The first rule for a port wins.
func (g *gateway) listen(addr netip.Addr, host string, r rule) error {
	at := netip.AddrPortFrom(addr, r.port)
	if g.listening[at] {
		return nil
	}
	socket, err := g.bound(unix.SOCK_STREAM, at)
	if err != nil {
		return err
	}
	defer socket.Close()
	if err := unix.Listen(int(socket.Fd()), unix.SOMAXCONN); err != nil {
		return err
	}
	l, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	g.listening[at] = true
	listener := l.(*net.TCPListener)
	g.forwarding.Go(func() {
		defer listener.Close()
		g.untilDrained(listener, func() error {
			inside, err := listener.AcceptTCP()
			if err != nil {
				return err
			}
			g.connections <- struct{}{}
			g.forwarding.Go(func() {
				g.forward(inside, host, r)
				<-g.connections
			})
			return nil
		})
	})
	return nil
}

type queue interface {
	syscall.Conn
	SetDeadline(time.Time) error
}

// untilDrained calls take until the job has ended and nothing is left in q.
func (g *gateway) untilDrained(q queue, take func() error) {
	interrupted := make(chan struct{})
	context.AfterFunc(g.ended, func() {
		_ = q.SetDeadline(time.Now())
		close(interrupted)
	})
	for g.ended.Err() == nil {
		if take() != nil && g.ended.Err() == nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, most likely
		}
	}
	<-interrupted
	_ = q.SetDeadline(time.Now().Add(drainTime))
	for readable(q) && take() == nil {
	}
}

func readable(conn syscall.Conn) (ready bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(fds, 0)
		}
		ready = fds[0].Revents&unix.POLLIN != 0
	})
	return ready
}
