package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A request asks the helper for a job or for a socket. It travels in a memory
// file, followed by the socket for the answers and one more descriptor: a job's
// log, or the process in whose network the socket is wanted.
type request struct {
	Job    *launch
	Socket [3]int // domain, type, protocol
}

// A launch is a program to start. Its strings are bytes, which JSON leaves intact.
type launch struct {
	Argv, Env, Candidates [][]byte
	Dir                   []byte
	Limits                Limits
	// Granted says that it has a gateway or secrets. Its network is then new, and never used again.
	Granted bool
}

// A notice is an answer. Its fixed layout lets a process without a Go runtime send one.
type notice struct {
	kind  int32
	value int32 // an errno, or a wait status
	left  int32 // how many processes outlived the program
	text  [244]byte
}

const (
	noticeReady = iota + 1
	noticeFailed
	noticeNotExecuted
	noticeEnded
)

var errHelperGone = errors.New("the sandbox was shut down")

func (n *notice) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(n)), unsafe.Sizeof(*n)) }

func (n *notice) err() error {
	if n.value == 0 {
		return errors.New(unix.ByteSliceToString(n.text[:]))
	}
	return fmt.Errorf("%s: %w", unix.ByteSliceToString(n.text[:]), unix.Errno(n.value))
}

// answer sends a notice of readiness with fds, or of err.
func answer(socket int, err error, fds ...int) {
	n, rights := notice{kind: noticeReady}, unix.UnixRights(fds...)
	if err != nil {
		n.kind, rights = noticeFailed, nil
		copy(n.text[:], err.Error())
	}
	// If the runner has stopped listening, there is nobody to tell.
	_ = unix.Sendmsg(socket, n.bytes(), rights, nil, unix.MSG_NOSIGNAL)
}

// receive reads one notice, which is an error unless it is of the wanted kind.
func receive(conn *net.UnixConn, want int32) (notice, []int, error) {
	var n notice
	oob := make([]byte, unix.CmsgSpace(3*4))
	size, oobSize, flags, _, err := conn.ReadMsgUnix(n.bytes(), oob)
	if err != nil || size == 0 {
		return n, nil, errHelperGone
	}
	fds := parseRights(oob[:oobSize])
	switch {
	case flags&unix.MSG_CTRUNC != 0:
		closeAll(fds...)
		return n, nil, unix.EMFILE
	case n.kind != want:
		return n, nil, n.err()
	}
	return n, fds, nil
}

func parseRights(oob []byte) []int {
	messages, err := unix.ParseSocketControlMessage(oob)
	if err != nil || len(messages) == 0 {
		return nil
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	return fds
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

func socketPair() (*net.UnixConn, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours := os.NewFile(uintptr(pair[0]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		unix.Close(pair[1])
		return nil, nil, err
	}
	return conn.(*net.UnixConn), os.NewFile(uintptr(pair[1]), "socket"), nil
}

// ask sends a request, and returns the descriptors of the first answer and the
// socket on which later ones arrive.
func (s *Sandbox) ask(r request, fd int) (*net.UnixConn, []int, error) {
	memory, err := unix.MemfdCreate("request", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	body := os.NewFile(uintptr(memory), "request")
	defer body.Close()
	if err := json.NewEncoder(body).Encode(r); err != nil {
		return nil, nil, err
	}
	conn, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	_, _, err = s.control.WriteMsgUnix([]byte{0}, unix.UnixRights(memory, int(theirs.Fd()), fd), nil)
	theirs.Close()
	if err != nil {
		conn.Close()
		return nil, nil, fmt.Errorf("%w: %w", errHelperGone, err)
	}
	_, fds, err := receive(conn, noticeReady)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, fds, nil
}
