package cacheline

import "unsafe"

// prefetch is in assembly, since Go has no such function. An ordinary read would fetch each line twice: once to read
// it, and again to write it.
//
//go:noescape
func prefetch(p unsafe.Pointer, bytes uintptr)
