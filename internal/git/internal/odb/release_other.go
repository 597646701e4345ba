//go:build !linux && !darwin

package odb

func release([]byte) {}
