// Package datadir handles the data folder of an embedded store: its layout, locks, format version and damage report.
package datadir

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/simload/simload/internal/state"
)

// The entries of a data folder.
const (
	// LockFile is locked by the process that runs the embedded server.
	LockFile = "lock"
	// StoreDir holds the NATS server's files.
	StoreDir = "store"
	// AgentFile holds the process id and socket path of the running agent.
	AgentFile = "agent.json"
	// FormatFile holds the store's format version. The copy in the workspace record cannot
	// be read without starting a server, which would modify the files.
	FormatFile = "format_version"
	// MarksFile logs the writes that the server has acknowledged.
	MarksFile = "marks"
	// ShutdownFile exists from a clean shutdown of the server until its next start.
	ShutdownFile = "closed"
	// ModulesDir holds the modules from git. It is not named "modules", since the folder may also have the user's files.
	ModulesDir = "fetched-modules"

	logFile      = "agent.log"
	providersDir = "providers"
	ignoreFile   = ".gitignore"
)

// The contents of ignoreFile. The second is for when SIMLOAD_DATA_DIR names a folder that also has the user's files.
const (
	ignoreAll         = "# This is simload's data folder.\n*\n"
	ignoreSimloadOnly = "# These are simload's data.\n/" + StoreDir + "/\n/" + backupsDir + "/\n/" + providersDir + "/\n" +
		"/token\n/backend.json\n/agent*.log*\n/" + AgentFile + "\n" +
		"/" + workspacesDir + "/\n/" + BackendsDir + "/\n/" + SelectionFile + "\n/" + ModulesDir + "/\n"
)

// Folder is the absolute path of a data folder. One process at a time locks it and runs the embedded server: the
// agent, which serves it to commands over a Unix socket, or, without an agent, a command for as long as it needs to.
type Folder string

// Path returns the path of an entry in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// LogPath returns the path of the agent's log.
func (f Folder) LogPath() string { return f.Path(logFile) }

// ProvidersDir returns the folder for the binaries of outside providers.
func (f Folder) ProvidersDir() string { return f.Path(providersDir) }

// Has reports whether the folder has an entry with the given name.
func (f Folder) Has(name string) bool {
	_, err := os.Stat(f.Path(name))
	return err == nil
}

// Exists reports whether there is a store in the folder.
func (f Folder) Exists() bool {
	_, err := os.Stat(f.Path(LockFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Configured returns the path of the working folder's data folder, which may be relative.
func Configured() string { return cmp.Or(os.Getenv("SIMLOAD_DATA_DIR"), ".simload") }

// Create makes the folder if it is missing. Only its owner can read it, since it holds the token of the HTTP API.
func (f Folder) Create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("creating the data folder: %w", err)
	}
	f.WriteGitignore()
	return nil
}

// WriteGitignore keeps the folder out of commits. It leaves an existing .gitignore unchanged.
func (f Folder) WriteGitignore() {
	file, err := os.OpenFile(f.Path(ignoreFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return // it exists, or the next write reports the cause
	}
	content := ignoreAll
	entries, _ := os.ReadDir(string(f)) // a file has just been created in it
	if slices.ContainsFunc(entries, isUserFile) {
		content = ignoreSimloadOnly
	}
	_, err = file.WriteString(content)
	file.Close()
	if err != nil {
		_ = os.Remove(f.Path(ignoreFile)) // so that it is written once the disk has space
	}
}

func isUserFile(e fs.DirEntry) bool { return e.Name() == ".git" || filepath.Ext(e.Name()) == ".hcl" }

// CheckFormat returns the folder's format version, and fails if it is too new. The version is 0 if the
// file is missing or damaged; the version in the workspace record then still rejects a newer format.
func (f Folder) CheckFormat() (int, error) {
	data, err := ReadIfPresent(f.Path(FormatFile))
	if err != nil {
		return 0, f.ExplainAccess(err)
	}
	version, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	if err := state.CheckFormat("the store in "+string(f), version, state.StoreFormatVersion); err != nil {
		const remedy = "%w; if no later simload has used this folder, %s is damaged: delete it"
		return version, fmt.Errorf(remedy, err, f.Path(FormatFile))
	}
	return version, nil
}

// FormatIsDamaged reports whether FormatFile is garbled. A file left empty by a crash or a full disk does not count.
func (f Folder) FormatIsDamaged() bool {
	data, _ := os.ReadFile(f.Path(FormatFile)) // CheckFormat reports a failure
	version, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return len(data) > 0 && version < 1
}

// WriteFormat records the current format version. The caller holds the lock and has checked the workspace's version.
func (f Folder) WriteFormat() {
	if version, err := f.CheckFormat(); err == nil && version < state.StoreFormatVersion {
		text := fmt.Appendln(nil, state.StoreFormatVersion)
		_ = os.WriteFile(f.Path(FormatFile), text, 0o600) // a full disk must not fail a halt
	}
}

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

// RegisterSender makes halts wait for this process until it calls release. halted reports whether a halt has come.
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
