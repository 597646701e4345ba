//go:build !linux

package cue

// capAddressSpace leaves the limit on memory to watch alone.
func capAddressSpace() {}
