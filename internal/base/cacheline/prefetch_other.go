//go:build !amd64

package cacheline

import "unsafe"

func prefetch(unsafe.Pointer, uintptr) {}
