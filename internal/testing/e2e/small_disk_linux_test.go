package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

const smallDiskBytes = 16 << 20

// smallDisk mounts a file system that a test can fill. That takes root.
func smallDisk(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", smallDiskBytes))
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("a tmpfs cannot be mounted, which takes root: %v", err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}
