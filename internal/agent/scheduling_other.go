//go:build !linux

package agent

func favourBatches() {}
