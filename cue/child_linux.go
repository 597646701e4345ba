package cue

import (
	"fmt"
	"os"
	"syscall"
)

// capAddressSpace stops a single huge allocation, which could fill the machine
// before watch looks again. Where it fails, watch still applies.
func capAddressSpace() {
	var pages uint64
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &pages); err == nil {
		limit := pages*uint64(os.Getpagesize()) + 2*evalMemory
		_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})
	}
}
