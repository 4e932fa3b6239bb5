package serve

import "os"

// watchParent returns a channel that is closed when the parent process is gone.
func watchParent() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		// On Windows a process may wait for any other. FindProcess fails if the parent has exited already.
		if parent, err := os.FindProcess(os.Getppid()); err == nil {
			_, _ = parent.Wait()
		}
		close(gone)
	}()
	return gone
}

// divertStdout does nothing, because Windows cannot redirect an open handle. go-plugin still replaces os.Stdout.
func divertStdout() error { return nil }

// stdoutHasNoReader is not needed on Windows, where watchParent also notices a parent that has exited already.
func stdoutHasNoReader() bool { return false }
