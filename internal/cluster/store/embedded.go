package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	embeddedWorkspace = "default"
	// readyTimeout is short, since Start returns only once the server has read its files.
	readyTimeout = 5 * time.Second
)

// embedded is a NATS server inside this process, with no port. It exists only
// while the folder's lock is held: two servers on one folder lose writes silently.
type embedded struct {
	folder Folder
	lock   *flock.Flock
	server *server.Server
	// chunksToKeep is set if the files are to be scrubbed once the server has stopped.
	chunksToKeep map[string]bool
}

// hold opens the folder's store in this process. It returns nil if another
// process has it.
func (f Folder) hold(ctx context.Context) (*Store, error) {
	failed := func(err error) error { return fmt.Errorf("opening the store in %s: %w", f, f.ExplainAccess(err)) }
	e := &embedded{folder: f, lock: f.lock()}
	locked, err := e.lock.TryLock()
	if err != nil {
		return nil, failed(err)
	} else if !locked {
		return nil, nil
	}
	f.clearAgent()
	f.ignoreInGit()

	// The server cannot be interrupted while it reads its files, which may be 2 GiB after a crash.
	var s *Store
	opened := make(chan error, 1)
	go func() {
		var err error
		s, err = e.open(context.WithoutCancel(ctx))
		opened <- err
	}()
	select {
	case err := <-opened:
		if err != nil {
			return nil, failed(err)
		}
		return s, nil
	case <-ctx.Done():
		go func() {
			if err := <-opened; err == nil {
				s.Close()
			}
		}()
		return nil, failed(ctx.Err())
	}
}

// open lets go of the lock if it fails.
func (e *embedded) open(ctx context.Context) (s *Store, err error) {
	f := e.folder
	defer func() {
		if err != nil {
			e.stop(false)
		}
	}()
	if err := f.checkWritable(); err != nil {
		return nil, err
	}
	damage, err := f.checkFiles()
	if err != nil {
		return nil, err
	}
	if err := e.start(); err != nil {
		return nil, err
	}
	s, err = f.connect(ctx, nats.InProcessServer(e.server), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	s.server = e
	if damage != nil {
		err = s.recoverRecords(ctx, damage)
		if err == nil {
			err = f.writeDamage(damage)
		}
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	f.stamp()
	return s, nil
}

func (e *embedded) start() (err error) {
	f := e.folder
	if err := os.MkdirAll(f.path(storeFolder), 0o700); err != nil {
		return err
	}
	e.server, err = server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, MaxPayload: 64 << 20, MaxPending: 256 << 20,
		JetStream: true, StoreDir: f.path(storeFolder), SyncAlways: true,
		// The history has its own cap; the default here would depend on free disk.
		JetStreamMaxStore: 1 << 50, JetStreamMaxMemory: 64 << 20,
	})
	if err != nil {
		return err
	}
	log := new(fatalLog)
	e.server.SetLogger(log, false, false)
	e.server.Start()
	if reason := log.reason.Load(); reason != nil {
		return fmt.Errorf("its server did not start: %s", *reason)
	}
	if !e.server.JetStreamEnabled() || !e.server.ReadyForConnections(readyTimeout) {
		return errors.New("its server did not start")
	}
	return nil
}

// fatalLog is a server's log that keeps only why the server gave up. Start returns no error.
type fatalLog struct{ reason atomic.Pointer[string] }

func (l *fatalLog) Fatalf(format string, args ...any) {
	l.reason.Store(new(fmt.Sprintf(format, args...)))
}
func (*fatalLog) Noticef(string, ...any) {}
func (*fatalLog) Warnf(string, ...any)   {}
func (*fatalLog) Errorf(string, ...any)  {}
func (*fatalLog) Debugf(string, ...any)  {}
func (*fatalLog) Tracef(string, ...any)  {}

func (e *embedded) stop(noteClosing bool) {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
	if e.chunksToKeep != nil {
		_ = e.folder.scrub(e.chunksToKeep) // the next process tries again
	}
	if noteClosing {
		e.folder.writeClosing()
	}
	_ = e.lock.Unlock() // exiting would release it too
}

// OwnsServer reports whether this process holds the embedded store. For a command,
// that means that no agent is alive.
func (s *Store) OwnsServer() bool { return s.server != nil }
