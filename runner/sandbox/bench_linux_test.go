package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
)

func trivial(b *testing.B, s *Sandbox) {
	spec := Spec{Argv: []string{"true"}, Dir: "jobs/a", Work: Files{"jobs/a/run.sh": {Data: []byte("true\n")}}, In: Files{"inputs.json": {Data: []byte("{}")}}}
	if result, err := s.Run(context.Background(), spec); err != nil || result.ExitCode != 0 {
		b.Fatal(result, err)
	}
}

// The sandbox's cost per job is BenchmarkJob less BenchmarkBareProcess.
func BenchmarkJob(b *testing.B) {
	s := start(b, Options{Path: os.Getenv("PATH")})
	for b.Loop() {
		trivial(b, s)
	}
}

func BenchmarkJobsInParallel(b *testing.B) {
	s := start(b, Options{Path: os.Getenv("PATH")})
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			trivial(b, s)
		}
	})
}

func BenchmarkBareProcess(b *testing.B) {
	for b.Loop() {
		must(b, exec.Command("true").Run())
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		start(b, Options{Path: os.Getenv("PATH")}).Close()
	}
}

func BenchmarkConnection(b *testing.B) {
	const mebibytes = 512
	s := start(b, Options{})
	sink := serve(b, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	script := fmt.Sprintf("dd if=/dev/zero bs=1M count=%d >/dev/tcp/sink.test/9", mebibytes)
	b.SetBytes(mebibytes << 20)
	for b.Loop() {
		result := succeeds(b, s, script, Spec{Allow: []Destination{{Address: "sink.test:9", StandIn: sink.address}}})
		if len(result.Reached) != 1 || result.Reached[0].Sent != mebibytes<<20 {
			b.Fatal(result.Reached)
		}
	}
}
