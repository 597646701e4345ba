package cue

import (
	"encoding/gob"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// childArg marks a process as an evaluation child.
const childArg = "__evaluate"

// The child's exit codes for its limits.
const (
	exitTime   = 71
	exitMemory = 72
)

// A request asks the child for one reply to each task.
type request struct {
	Lib   *library // nil keeps the last
	Tasks []task
	Time  time.Duration // for each task
}

// A task is a directory to evaluate, a document to check against Schema or,
// with neither, the translation of Schema.
type task struct {
	Source   *source
	Schema   Schema
	Document *document
}

type reply struct {
	Outcome    *outcome
	JSONSchema []byte
	Refusal    string
}

var mainCalled atomic.Bool

// Main must be the first call in main, and in TestMain of tests that evaluate
// CUE. An evaluation cannot be stopped from inside a process, so this program
// runs a copy of itself for it. In that copy Main does not return.
func Main() {
	mainCalled.Store(true)
	if len(os.Args) == 2 && os.Args[1] == childArg {
		serve()
		os.Exit(0)
	}
}

// serve answers requests until the parent closes the pipe or dies.
func serve() {
	capAddressSpace()
	debug.SetGCPercent(lazyGC)
	debug.SetMaxStack(evalMemory / 4)
	var deadline atomic.Pointer[time.Time]
	go watch(&deadline)

	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	e := &evaluator{lib: &library{}}
	for {
		var req request
		if in.Decode(&req) != nil {
			return
		}
		if req.Lib != nil {
			e = &evaluator{lib: req.Lib}
		}
		for _, t := range req.Tasks {
			deadline.Store(new(time.Now().Add(req.Time)))
			r := e.do(t)
			deadline.Store(nil)
			if out.Encode(r) != nil {
				return
			}
		}
	}
}

func (e *evaluator) do(t task) reply {
	switch {
	case t.Source != nil:
		out, files := t.Source.settle()
		if out == nil {
			out = e.evaluate(t.Source, files)
		}
		return reply{Outcome: out}
	case t.Document != nil:
		return reply{Refusal: t.Document.check(t.Schema)}
	}
	translated, err := t.Schema.translate()
	if err != nil {
		return reply{Refusal: err.Error()}
	}
	return reply{JSONSchema: translated}
}

// The evaluator makes much garbage. Collecting it late is faster, and costs
// little memory until the live heap is large.
const (
	lazyGC    = 800
	eagerGC   = 40
	heapSlack = 48 << 20
)

// watch paces the collector, and ends the process at a limit.
func watch(deadline *atomic.Pointer[time.Time]) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/live:bytes"},
	}
	percent := uint64(lazyGC)
	for now := range time.Tick(10 * time.Millisecond) {
		if d := deadline.Load(); d != nil && now.After(*d) {
			os.Exit(exitTime)
		}
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > evalMemory {
			os.Exit(exitMemory)
		}
		if p := min(max(100*heapSlack/(samples[2].Value.Uint64()+1), eagerGC), lazyGC); p != percent {
			percent = p
			debug.SetGCPercent(int(p))
		}
	}
}
