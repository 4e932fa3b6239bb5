package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	embeddedWorkspace = "default"
	// readyTimeout is generous: a server may have 2 GiB of history to check after a crash.
	readyTimeout = 2 * time.Minute
)

// embedded is a NATS server inside this process, with no port. It exists only
// while the folder's lock is held: two servers on one folder lose writes silently.
type embedded struct {
	lock   *flock.Flock
	server *server.Server
}

// hold opens the folder's store in this process. It returns nil if another
// process has it.
func (f Folder) hold(ctx context.Context) (*Store, error) {
	lock := f.lock()
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	f.clearAgent()
	e := &embedded{lock: lock}
	s, err := e.start(ctx, f)
	if err != nil {
		e.stop()
		return nil, fmt.Errorf("opening the store in %s: %w", f, err)
	}
	f.stamp()
	s.server = e
	return s, nil
}

func (e *embedded) start(ctx context.Context, f Folder) (s *Store, err error) {
	if err := os.MkdirAll(f.path(storeFolder), 0o700); err != nil {
		return nil, err
	}
	e.server, err = server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, MaxPayload: 64 << 20, MaxPending: 256 << 20,
		JetStream: true, StoreDir: f.path(storeFolder), SyncAlways: true,
		// The history has its own cap; the default here would depend on free disk.
		JetStreamMaxStore: 1 << 50, JetStreamMaxMemory: 64 << 20,
	})
	if err != nil {
		return nil, err
	}
	e.server.Start()
	if !e.server.JetStreamEnabled() || !e.server.ReadyForConnections(readyTimeout) {
		return nil, errors.New("its server did not start; is the folder writable, and the disk not full?")
	}
	return connect(ctx, embeddedWorkspace, nats.InProcessServer(e.server), nats.NoReconnect())
}

func (e *embedded) stop() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	_ = e.lock.Unlock() // exiting would release it too
}

// Held reports whether this process holds the embedded store. For a command,
// that means that no agent is alive.
func (s *Store) Held() bool { return s.server != nil }
