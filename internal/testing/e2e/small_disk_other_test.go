//go:build unix && !linux

package e2e

import "testing"

const smallDiskBytes = 0

func smallDisk(t *testing.T) string {
	t.Helper()
	t.Skip("a small file system is mounted only on Linux")
	return ""
}
