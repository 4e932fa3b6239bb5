package serve

import "os"

// watchParent returns a channel that is closed when the parent process is gone.
func watchParent() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		// Windows lets a process wait for any other, and finds none that has exited.
		if parent, err := os.FindProcess(os.Getppid()); err == nil {
			_, _ = parent.Wait()
		}
		close(gone)
	}()
	return gone
}
