package store

import (
	"context"
	"crypto/rand"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// A command that sends by itself has no agent, and cannot hold the store without
// keeping a halt out. It shares a lock on sendersFile, and watches haltsFile change.
const (
	sendersFile = "senders"
	haltsFile   = "halts"
)

func (f Folder) senders() *flock.Flock {
	return flock.New(f.path(sendersFile), flock.SetPermissions(0o600))
}

// RegisterSender makes a halt of the folder wait for this process, until release is called.
// halted reports whether a halt has called since.
func (f Folder) RegisterSender(ctx context.Context) (halted func() bool, release func()) {
	mark := func() string {
		text, _ := os.ReadFile(f.path(haltsFile)) // missing until the first halt
		return string(text)
	}
	first, lock := mark(), f.senders()
	// Where nothing can be written, sending still stops for a halt, which only does not wait for it.
	if f.Create() == nil {
		_, _ = lock.TryRLockContext(ctx, retryEvery)
	}
	return func() bool { return mark() != first }, func() { _ = lock.Unlock() }
}

// HaltSenders tells those that have enlisted to stop.
func (f Folder) HaltSenders() {
	if f.hasSent() {
		_ = os.WriteFile(f.path(haltsFile), []byte(rand.Text()), 0o600) // on a full disk, emptying it is a change too
	}
}

// AwaitSenders waits up to patience for those that have enlisted to stop, and reports whether none is left.
func (f Folder) AwaitSenders(patience time.Duration) bool {
	if !f.hasSent() {
		return true
	}
	lock := f.senders()
	defer lock.Unlock() //nolint:errcheck // exiting would release it too
	for deadline := time.Now().Add(patience); ; time.Sleep(retryEvery) {
		held, _ := lock.TryLock() // a lock that cannot be tried confirms nothing
		if held || !time.Now().Before(deadline) {
			return held
		}
	}
}

// hasSent reports whether a command has ever enlisted in the folder.
func (f Folder) hasSent() bool {
	_, err := os.Stat(f.path(sendersFile))
	return err == nil
}
