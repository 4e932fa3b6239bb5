//go:build unix

package serve

import (
	"os"
	"time"
)

// watchParent returns a channel that is closed when the parent process is gone.
func watchParent() <-chan struct{} {
	parent, gone := os.Getppid(), make(chan struct{})
	go func() {
		for os.Getppid() == parent {
			time.Sleep(100 * time.Millisecond)
		}
		close(gone)
	}()
	return gone
}
