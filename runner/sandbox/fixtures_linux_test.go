package sandbox

import (
	"net"
	"sync/atomic"
	"testing"
)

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
