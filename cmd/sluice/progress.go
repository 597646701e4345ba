package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-ci/sluice/internal/render"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner"
)

// quietFor is how long jobs may run before progress says which still are.
const quietFor = 30 * time.Second

// progress shows jobs as they run, with each line of their logs under their name.
type progress struct {
	env  *env
	logs io.Writer

	mu      sync.Mutex
	running map[string]time.Time
	ticker  *time.Timer
}

func newProgress(env *env, logs io.Writer) *progress {
	p := &progress{env: env, logs: logs, running: map[string]time.Time{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ticker = time.AfterFunc(quietFor, p.tick)
	return p
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running == nil {
		return
	}
	var jobs []string
	for _, name := range slices.Sorted(maps.Keys(p.running)) {
		jobs = append(jobs, fmt.Sprintf("%s (%s)", name, time.Since(p.running[name]).Round(time.Second)))
	}
	if len(jobs) > 0 {
		fmt.Fprintln(p.env.stderr, "still running:", strings.Join(jobs, ", "))
	}
	p.ticker.Reset(quietFor)
}

func (p *progress) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = nil
	p.ticker.Stop()
}

func (p *progress) Started(job string) io.Writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running[job] = time.Now()
	fmt.Fprintln(p.env.stderr, render.Faint.Paint(job+": started", p.env.colour(p.env.stderr)))
	return &jobLog{progress: p, prefix: job + " | "}
}

func (p *progress) Ended(e receipts.Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := fmt.Sprintf("%s: %s", e.Name, e.Status)
	if started, ok := p.running[e.Name]; ok {
		line += " in " + time.Since(started).Round(time.Millisecond).String()
	}
	delete(p.running, e.Name)
	fmt.Fprintln(p.env.stderr, runner.StatusTone(e.Status).Paint(line, p.env.colour(p.env.stderr)))
}

func (p *progress) Warn(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.env.stderr, text.Line("warning: "+message))
}

// A jobLog gets whole lines, which the sandbox has made harmless.
type jobLog struct {
	*progress
	prefix string
}

func (l *jobLog) Write(lines []byte) (int, error) {
	var b bytes.Buffer
	for line := range bytes.Lines(lines) {
		b.WriteString(l.prefix)
		b.Write(line)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := b.WriteTo(l.logs)
	return len(lines), err
}
