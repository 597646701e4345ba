//go:build linux || darwin

package odb

import "golang.org/x/sys/unix"

// release lets go of a mapping's pages, which come back when next read. It is only advice.
func release(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_DONTNEED) }
