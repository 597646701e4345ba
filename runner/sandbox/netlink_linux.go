package sandbox

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

const loopbackIndex = 1

// configureAddresses makes every IPv4 address, and each allowed IPv6 one, local to the job.
func (g *gateway) configureAddresses() error {
	socket, err := g.socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer socket.Close()
	fd := int(socket.Fd())
	// The C library looks names up only on a machine that has an address.
	own := netip.MustParseAddr(nameServer)
	if err := addAddress(fd, unix.AF_INET, own); err != nil {
		return err
	}
	for _, r := range g.rules {
		if r.literal.Is6() && !r.literal.IsLoopback() {
			if err := addAddress(fd, unix.AF_INET6, r.literal); err != nil {
				return err
			}
		}
	}
	route := encode(unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL})
	route = withAttribute(route, unix.RTA_OIF, encode(uint32(loopbackIndex)))
	return netlink(fd, unix.RTM_NEWROUTE, withAttribute(route, unix.RTA_PREFSRC, own.AsSlice()))
}

func addAddress(fd int, family uint8, addr netip.Addr) error {
	message := encode(unix.IfAddrmsg{Family: family, Prefixlen: uint8(addr.BitLen()), Flags: unix.IFA_F_NODAD, Index: loopbackIndex})
	return netlink(fd, unix.RTM_NEWADDR, withAttribute(message, unix.IFA_LOCAL, addr.AsSlice()))
}

func withAttribute(message []byte, kind uint16, value []byte) []byte {
	message = append(message, encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind})...)
	return append(message, value...)
}

func encode[T unix.RtMsg | unix.RtAttr | unix.IfAddrmsg | unix.NlMsghdr | uint32](value T) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, value) // each has a fixed size
	return data
}

func netlink(fd int, kind uint16, body []byte) error {
	const flags = unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_REPLACE
	header := encode(unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: flags})
	reply := make([]byte, 512)
	_, err := unix.Write(fd, append(header, body...))
	if err == nil {
		_, err = unix.Read(fd, reply)
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		err = unix.Errno(-code)
	}
	if err != nil {
		return fmt.Errorf("configuring addresses: %w", err)
	}
	return nil
}
