//go:build unix

package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// environment stands in for a shell's or a CI runner's.
var environment []string

// A process is a command line to be timed.
type process struct {
	dir  string
	env  []string
	argv []string
	// before runs ahead of each timing, and want must be in the output.
	before func()
	want   string
}

// A sample is one run, or the median times and the highest peak of several.
type sample struct {
	wall, cpu time.Duration
	peak      int64
}

func (s sample) time() string   { return fmt.Sprintf("%.1f ms", s.wall.Seconds()*1000) }
func (s sample) memory() string { return fmt.Sprintf("%d MB", s.peak/1e6) }
func (s sample) over(peer sample) string {
	return fmt.Sprintf("%.2f", s.wall.Seconds()/peer.wall.Seconds())
}

// run starts the process with a new, empty home.
func (p process) run() sample {
	if p.before != nil {
		p.before()
	}
	home := must(os.MkdirTemp("", "sluice-bench-home-"))
	defer os.RemoveAll(home)
	output := must(os.Create(home + "/output"))
	defer output.Close()
	cmd := exec.Command(must(os.Executable()), append([]string{stopwatchArg, home + "/sample"}, p.argv...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, slices.Concat([]string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}, environment, p.env), output, output
	runtime.GC() // The forge shares this process, and its garbage is not the command's.
	err := cmd.Run()
	if printed := must(os.ReadFile(output.Name())); err != nil || !bytes.Contains(printed, []byte(p.want)) {
		log.Panicf("%v: %v, without %q:\n%s", p.argv, err, p.want, printed[max(len(printed)-2000, 0):])
	}
	var s sample
	must(fmt.Sscan(string(must(os.ReadFile(home+"/sample"))), &s.wall, &s.cpu, &s.peak))
	return s
}

const stopwatchArg = "stopwatch"

// stopwatch times argv, and writes its sample to a file. It is a process of its
// own, since a child's peak memory starts at its parent's, and the forge is large.
func stopwatch(file string, argv []string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	start := time.Now()
	check(cmd.Run())
	wall, peak := time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	check(os.WriteFile(file, fmt.Append(nil, int64(wall), int64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()), peak), 0o600))
}

// compare times the processes in turns, so that the machine's moods fall on all alike.
func (b *bench) compare(processes ...process) []sample {
	walls, cpus, medians := make([][]time.Duration, len(processes)), make([][]time.Duration, len(processes)), make([]sample, len(processes))
	for range b.runs {
		for i, p := range processes {
			s := p.run()
			walls[i], cpus[i], medians[i].peak = append(walls[i], s.wall), append(cpus[i], s.cpu), max(medians[i].peak, s.peak)
		}
	}
	median := func(times []time.Duration) time.Duration { return slices.Sorted(slices.Values(times))[len(times)/2] }
	for i := range medians {
		medians[i].wall, medians[i].cpu = median(walls[i]), median(cpus[i])
	}
	return medians
}
