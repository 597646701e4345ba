package wire

import (
	"bytes"
	"testing"
)

func FuzzBand(f *testing.F) {
	f.Add([]byte("0005\x01000"))
	f.Add(bytes.Repeat([]byte("longer than one packet "), 4000))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Message
		m.Band(Progress, []byte("said"))
		m.Band(Data, data)
		if _, _, err := Demux(bytes.Clone(m.Bytes())); err == nil {
			t.Error("a stream without its end passed for whole")
		}
		m.WriteString(Flush)
		if got, said, err := Demux(m.Bytes()); !bytes.Equal(got, data) || said != "said" || err != nil {
			t.Errorf("got %q, %q, %v", got, said, err)
		}
		if got, _, err := Demux(bytes.Clone(data)); err == nil && len(got) >= len(data) {
			t.Error("data came from nowhere")
		}
	})
}
