package datadir

import (
	"context"
	"crypto/rand"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// LockRetryInterval is how often to try again while another process holds a lock.
const LockRetryInterval = 5 * time.Millisecond

// A sender is a command that sends traffic without an agent, such as test. It cannot hold LockFile, which would
// block a halt. Instead it takes a shared lock on sendersFile, and polls haltsFile, which every halt rewrites.
const (
	sendersFile = "senders"
	haltsFile   = "halts"
)

// NewLock returns an unlocked handle on a lock file in the folder.
func (f Folder) NewLock(name string) *flock.Flock {
	return flock.New(f.Path(name), flock.SetPermissions(0o600))
}

// Locked reports whether some process holds LockFile.
func (f Folder) Locked() (bool, error) {
	// A shared lock, so that two commands that check at once do not mistake each other for an agent.
	lock := f.NewLock(LockFile)
	free, err := lock.TryRLock()
	_ = lock.Unlock()
	return !free, err
}

// TrackIdentity returns a function that reports whether the path still leads to the same folder. A folder that was
// deleted and created again may belong to another process.
func (f Folder) TrackIdentity() (isSame func() bool, err error) {
	original, err := os.Stat(f.Path(LockFile))
	return func() bool {
		current, err := os.Stat(f.Path(LockFile))
		return err == nil && os.SameFile(current, original)
	}, err
}

// RegisterSender makes halts wait for this process until it calls release. halted reports whether one was requested.
func (f Folder) RegisterSender(ctx context.Context) (halted func() bool, release func()) {
	lastHalt := func() string {
		id, _ := os.ReadFile(f.Path(haltsFile)) // missing until the first halt
		return string(id)
	}
	initial, lock := lastHalt(), f.NewLock(sendersFile)
	// If the folder is not writable, a halt still stops this process, but does not wait for it.
	if err := f.Create(); err == nil {
		_, _ = lock.TryRLockContext(ctx, LockRetryInterval)
	}
	return func() bool { return lastHalt() != initial }, func() { _ = lock.Unlock() }
}

// HaltSenders tells the registered senders to stop.
func (f Folder) HaltSenders() {
	if f.Has(sendersFile) {
		// On a full disk this only empties the file, which senders also see as a change.
		_ = os.WriteFile(f.Path(haltsFile), []byte(rand.Text()), 0o600)
	}
}

// AwaitSenders waits up to timeout for the registered senders to stop, and reports whether all have.
func (f Folder) AwaitSenders(timeout time.Duration) bool {
	if !f.Has(sendersFile) {
		return true
	}
	lock := f.NewLock(sendersFile)
	defer lock.Unlock() //nolint:errcheck // exiting would release it too
	for deadline := time.Now().Add(timeout); ; time.Sleep(LockRetryInterval) {
		locked, _ := lock.TryLock() // an error counts as not stopped
		if locked || !time.Now().Before(deadline) {
			return locked
		}
	}
}
