//go:build !linux

package runner

func newWakeTimer(fire func()) wakeTimer { return newRuntimeTimer(fire) }
