package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// probe does what a shell cannot. The test binary is a job's "sluice".
func probe(action, arg string) (err error) {
	number, _ := strconv.Atoi(arg)
	switch action {
	case "unix":
		_, err = net.Dial("unix", arg)
	case "linger":
		// A listener in flight on a socket that is itself in flight has no process.
		listener, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		pair, _ := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		err = errors.Join(unix.Bind(listener, &unix.SockaddrUnix{Name: arg}), unix.Listen(listener, 1),
			unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(listener, pair[0], pair[1]), nil, 0))
	case "resolve":
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, err = resolverAt(arg).LookupHost(ctx, "fixture.test.")
	case "shm":
		_, err = unix.SysvShmAttach(number, 0, unix.SHM_RDONLY)
	case "key":
		_, err = unix.AddKey("user", arg, []byte("value"), unix.KEY_SPEC_PROCESS_KEYRING)
	case "family":
		_, err = unix.Socket(number, unix.SOCK_STREAM, 0)
	case "runner":
		var s *Sandbox
		if s, err = Start(Options{}); err == nil {
			_, err = s.Run(context.Background(), Spec{Argv: []string{"bash", "-c", arg}, Log: os.Stdout})
		}
	case "mounted":
		// arg is a tool with a mount below it, of which no overlay can be made.
		var s *Sandbox
		if s, err = Start(Options{ToolPaths: []string{arg}}); err == nil {
			_, err = s.Run(context.Background(), Spec{Argv: []string{"bash", "-c", os.Getenv("SCRIPT")}, Log: os.Stdout})
		}
	default:
		panic(action)
	}
	return err
}

// openDir is a temporary directory that any user may enter.
func openDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "sandbox-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// plant makes files that anyone may read, write and run, so that only the sandbox stands in the way.
func plant(t testing.TB, dir, content string, names ...string) {
	for _, name := range names {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(content), 0o777))
		must(t, os.Chmod(name, 0o777))
		must(t, os.Chmod(filepath.Dir(name), 0o777))
	}
}

// A zone is a name server of the test's own, where every name is 127.0.0.1.
type zone struct {
	address string
	mu      sync.Mutex
	names   []string
}

func serveZone(t testing.TB) *zone {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	z := &zone{address: conn.LocalAddr().String()}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			q := m.Questions[0]
			z.mu.Lock()
			z.names = append(z.names, q.Name.String())
			z.mu.Unlock()
			m.Response, m.Authoritative = true, true
			if q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
					Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
				}}
			}
			reply, _ := m.Pack()
			_, _ = conn.WriteTo(reply, from)
		}
	}()
	return z
}

func (z *zone) asked() []string {
	z.mu.Lock()
	defer z.mu.Unlock()
	return slices.Clone(z.names)
}

func resolverAt(address string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	}}
}

// startWithZone is a sandbox that asks no name server but the test's.
func startWithZone(t testing.TB) (*Sandbox, *zone) {
	s, z := start(t, Options{Path: os.Getenv("PATH")}), serveZone(t)
	s.resolver = resolverAt(z.address)
	return s, z
}

func greet(conn net.Conn) { fmt.Fprintln(conn, "hello") }

// A server is a listener of the test's own, which counts who came.
type server struct {
	address, port string
	heard         atomic.Int32
}

func serve(t testing.TB, handle func(net.Conn)) *server {
	return serveAt(t, "tcp", "127.0.0.1:0", handle)
}

func serveAt(t testing.TB, network, address string, handle func(net.Conn)) *server {
	t.Helper()
	listener, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	s := &server{address: listener.Addr().String()}
	_, s.port, _ = net.SplitHostPort(s.address)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.heard.Add(1)
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return s
}
