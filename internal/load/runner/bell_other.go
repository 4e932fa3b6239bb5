//go:build !linux

package runner

func newBell(ring func()) bell { return newTimerBell(ring) }
