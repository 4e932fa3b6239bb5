//go:build !linux

package agent

func useBatchScheduling() {}
