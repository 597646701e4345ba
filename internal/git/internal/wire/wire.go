// Package wire frames git's packet lines. go-git's reader refuses the delimiter
// of protocol version 2.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// Markers that end a message and a section of one.
const (
	Flush = "0000"
	Delim = "0001"
)

// Channels of a multiplexed stream.
const (
	Data     = 1
	Progress = 2
	Fatal    = 3
)

// ErrMalformed is a stream that is not made of packet lines.
var ErrMalformed = errors.New("not git's protocol")

// A Message is built up line by line.
type Message struct{ bytes.Buffer }

// Line adds a line of text.
func (m *Message) Line(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	fmt.Fprintf(m, "%04x%s\n", len(line)+5, line)
}

// Band adds data on a channel.
func (m *Message) Band(channel byte, data []byte) {
	for chunk := range slices.Chunk(data, 65515) {
		fmt.Fprintf(m, "%04x%c%s", len(chunk)+5, channel, chunk)
	}
}

// Section takes packets from data up to the next marker, and returns what follows it.
func Section(data []byte) (packets [][]byte, rest []byte, err error) {
	for len(data) >= 4 {
		n, err := strconv.ParseUint(string(data[:4]), 16, 16)
		switch {
		case err != nil:
			return nil, nil, ErrMalformed
		case n < 4:
			return packets, data[4:], nil
		case int(n) > len(data):
			return packets, nil, io.ErrUnexpectedEOF
		}
		packets, data = append(packets, data[4:n]), data[n:]
	}
	return packets, nil, io.ErrUnexpectedEOF
}

// Lines is Section for text.
func Lines(data []byte) (lines []string, rest []byte, err error) {
	packets, rest, err := Section(data)
	for _, p := range packets {
		lines = append(lines, string(bytes.TrimSuffix(p, []byte("\n"))))
	}
	return lines, rest, err
}

// Demux splits a multiplexed section into its data and the messages beside it.
// The data overwrites the stream, so that a large pack is held once.
func Demux(stream []byte) (data []byte, messages string, err error) {
	packets, _, err := Section(stream)
	data = stream[:0]
	var said []byte
	for _, p := range packets {
		switch {
		case len(p) == 0:
		case p[0] == Data:
			data = append(data, p[1:]...)
		case p[0] == Progress:
			said = append(said, p[1:]...)
		case p[0] == Fatal:
			return nil, string(p[1:]), io.ErrUnexpectedEOF
		default:
			return nil, "", ErrMalformed
		}
	}
	return data, string(said), err
}
