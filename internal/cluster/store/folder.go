package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
)

// What a data folder holds.
const (
	lockFile        = "lock"
	storeFolder     = "store"
	agentFile       = "agent.json"
	logFile         = "agent.log"
	providersFolder = "providers"
)

// retryEvery is how often to look again while another process opens or closes the store.
const retryEvery = 5 * time.Millisecond

// Folder is the absolute path of an embedded store's data. One process at a
// time holds it: an agent, which serves it to commands over a Unix socket, or,
// when there is no agent, a command for as long as it takes to read or write.
type Folder string

// address is where a folder's agent can be reached. Only the holder of the
// lock writes it.
type address struct {
	PID    int    `json:"pid"`
	Socket string `json:"socket"`
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// LogPath is the file that the folder's agent writes to.
func (f Folder) LogPath() string { return f.path(logFile) }

// ProvidersDir is the folder for the binaries of outside providers.
func (f Folder) ProvidersDir() string { return f.path(providersFolder) }

// Exists reports whether there is a store in the folder.
func (f Folder) Exists() bool {
	_, err := os.Stat(f.path(lockFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Create makes the folder if it is missing. It is private, since it holds the token of the HTTP API.
func (f Folder) Create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("creating the data folder: %w", err)
	}
	f.ignoreInGit()
	return nil
}

// Open connects to the folder's agent or, if it has none, holds the store
// itself. It waits up to patience for whatever process has it.
func (f Folder) Open(ctx context.Context, patience time.Duration) (*Store, error) {
	deadline := time.Now().Add(patience)
	for {
		if _, err := f.format(); err != nil {
			return nil, err
		}
		if s, err := f.hold(ctx); s != nil || err != nil {
			return s, err
		}
		if s, err := f.Dial(ctx, time.Until(deadline)); err == nil {
			return s, nil
		}
		if time.Now().After(deadline) {
			if pid := f.AgentPID(); pid != 0 {
				return nil, fmt.Errorf("the agent (process %d) does not answer; `simload halt` ends it", pid)
			}
			return nil, fmt.Errorf("another simload process holds %s and does not answer", f.path(lockFile))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}

// Dial connects to the folder's agent, trying once.
func (f Folder) Dial(ctx context.Context, timeout time.Duration) (*Store, error) {
	a, err := f.address()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return f.connect(ctx,
		nats.SetCustomDialer(socketDialer(a.Socket)), nats.SkipHostLookup(), nats.NoReconnect(), nats.Timeout(max(timeout, retryEvery)))
}

// AgentPID returns the process id of the agent that holds the folder, or 0. The id
// counts only while the lock is taken, for a dead agent's may have been reused.
func (f Folder) AgentPID() int {
	a, _ := f.address() // a later simload keeps the id's place, and may change the rest
	if held, err := f.Locked(); a.PID <= 0 || !held || err != nil {
		return 0
	}
	return a.PID
}

// Locked reports whether some process holds the folder.
func (f Folder) Locked() (bool, error) {
	// A shared lock, so that two commands that ask at once do not take each other for an agent.
	lock := f.lock()
	free, err := lock.TryRLock()
	_ = lock.Unlock()
	return !free, err
}

func (f Folder) lock() *flock.Flock {
	return flock.New(f.path(lockFile), flock.SetPermissions(0o600))
}

// socketDialer reaches a Unix socket, whatever address it is asked for.
type socketDialer string

func (d socketDialer) Dial(_, _ string) (net.Conn, error) { return net.Dial("unix", string(d)) }

func (f Folder) address() (a address, err error) {
	data, err := os.ReadFile(f.path(agentFile))
	if err == nil {
		err = json.Unmarshal(data, &a)
	}
	return a, err
}

// clearAgent removes what an agent leaves: its address, and its sockets. Sockets
// that answer stay, since a copy of a folder has the address of the original's agent.
func (f Folder) clearAgent() {
	a, err := f.address()
	if dir := filepath.Dir(a.Socket); err == nil && strings.HasPrefix(filepath.Base(dir), socketDirPrefix) && !answers(a.Socket) {
		_ = os.RemoveAll(dir) // at worst an empty private folder stays behind
	}
	_ = os.Remove(f.path(agentFile))
}

func answers(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
