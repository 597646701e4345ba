package sandbox

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// A network is a namespace with only a loopback interface, which one job at a
// time has to itself. Making and destroying one costs as much as the rest of a
// job's start, so one in which nothing has happened serves again.
type network struct {
	namespace int
	// Files of its /proc/net.
	sockets, packets, attempts int
	atBirth                    []byte
}

// newNetwork makes one and leaves the calling thread in it.
func newNetwork() (*network, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("creating a network namespace: %w", err)
	}
	errs := []error{raiseLoopback()}
	open := func(name string) int {
		fd, err := unix.Open("/proc/thread-self/"+name, unix.O_RDONLY, 0)
		errs = append(errs, err)
		return fd
	}
	n := &network{namespace: open("ns/net"), sockets: open("net/sockstat"), packets: open("net/dev"), attempts: open("net/snmp")}
	if err := errors.Join(errs...); err != nil {
		n.close()
		return nil, fmt.Errorf("preparing a network namespace: %w", err)
	}
	n.atBirth = n.counters()
	return n, nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo)
}

// untouched reports that no socket is left and no packet was sent. A job has no
// capability with which to change the namespace's settings.
func (n *network) untouched() bool {
	return len(n.atBirth) > 0 && bytes.HasPrefix(reread(n.sockets), []byte("sockets: used 0\n")) && bytes.Equal(n.counters(), n.atBirth)
}

func (n *network) close() { closeAll(n.namespace, n.sockets, n.packets, n.attempts) }

func (n *network) counters() []byte { return append(reread(n.packets), reread(n.attempts)...) }

func reread(fd int) []byte {
	data := make([]byte, 2048)
	n, _ := unix.Pread(fd, data, 0)
	return data[:max(n, 0)]
}
