package sandbox

import (
	"encoding/binary"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const mostRefusals = 100

// A record is where a job went, and where it tried to go.
type record struct {
	secrets *masker
	mu      sync.Mutex
	reached map[string]Traffic
	refused map[string]string // address to hint
}

func newRecord(secrets *masker) *record {
	return &record{secrets: secrets, reached: map[string]Traffic{}, refused: map[string]string{}}
}

// host hides a name, which the job chose, if it holds a secret.
func (r *record) host(name string) string {
	if r.secrets.holdsFolded(name) {
		return masked
	}
	return name
}

func (r *record) address(host string, port uint16) string {
	return net.JoinHostPort(r.host(host), strconv.Itoa(int(port)))
}

func (r *record) reach(address string, sent, received int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.reached[address]
	r.reached[address] = Traffic{address, t.Connections + 1, t.Sent + sent, t.Received + received}
}

func (r *record) refuse(address, hint string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.refused[address]; !known && len(r.refused) < mostRefusals {
		r.refused[address] = hint
	}
}

func (r *record) unresolved(name string) {
	r.refuse(r.host(name), "add "+r.host(name)+":PORT to the effect")
}

func (r *record) notAllowed(host string, port uint16) {
	address := r.address(host, port)
	r.refuse(address, "add "+address+" to the effect")
}

// report must wait until nothing else uses the record.
func (r *record) report() (reached []Traffic, refused []Refusal) {
	for _, address := range slices.Sorted(maps.Keys(r.reached)) {
		reached = append(reached, r.reached[address])
	}
	for _, address := range slices.Sorted(maps.Keys(r.refused)) {
		refused = append(refused, Refusal{address, r.refused[address]})
	}
	return reached, refused
}

// watchRefusals records the resets with which the job's own network answers a
// connection to a closed port. It only observes: the kernel does the refusing.
func (g *gateway) watchRefusals() error {
	const sourceAt, headerSize, sequenceAt, flagsAt, resetAndAck = 12, 20, 4, 13, 0x14
	filter, err := assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: headerSize + flagsAt, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: resetAndAck, SkipFalse: 3},
		bpf.LoadAbsolute{Off: headerSize + sequenceAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0, SkipFalse: 1},
		bpf.RetConstant{Val: 2 * headerSize},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return err
	}
	socket, err := g.socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP)
	if err != nil {
		return err
	}
	defer socket.Close()
	if err := unix.SetsockoptSockFprog(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, filter); err != nil {
		return err
	}
	packets, err := net.FilePacketConn(socket)
	if err != nil {
		return err
	}
	conn, packet := packets.(*net.IPConn), make([]byte, 2*headerSize)
	g.forwarding.Go(func() {
		defer conn.Close()
		g.untilDrained(conn, func() error {
			if _, err := conn.Read(packet); err != nil {
				return err
			}
			addr := netip.AddrFrom4([4]byte(packet[sourceAt:]))
			g.mu.Lock()
			host, named := g.names[addr]
			g.mu.Unlock()
			if !named {
				host = addr.String()
			}
			g.record.notAllowed(host, binary.BigEndian.Uint16(packet[headerSize:]))
			return nil
		})
	})
	return nil
}
