// Package embedded runs the in-process NATS server of a data folder, and detects and contains damage to its files.
package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/simload/simload/internal/cluster/store/blockfile"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/store/streams"
)

// readyTimeout is short, since the NATS server's Start returns only once it has read its files.
const readyTimeout = 5 * time.Second

// Layout describes the streams of the only workspace in an embedded store.
var Layout = streams.NewLayout("default")

// Server is a NATS server inside this process, with no port. It runs only while the
// folder's lock is held, because two servers on one folder lose writes silently.
type Server struct {
	Folder datadir.Folder
	lock   *flock.Flock
	nats   *server.Server
}

// TryLock locks a folder and returns its server, not yet started. It returns nil if another process holds the lock.
func TryLock(f datadir.Folder) (*Server, error) {
	lock := f.NewLock(datadir.LockFile)
	locked, err := lock.TryLock()
	if !locked {
		return nil, err
	}
	return &Server{Folder: f, lock: lock}, nil
}

// Start checks and salvages the store's files, and starts the server. It returns any damage from
// which the records have yet to be recovered. The caller must call Stop, even after an error.
func (s *Server) Start() (*datadir.Damage, error) {
	if err := s.Folder.CheckWritable(); err != nil {
		return nil, err
	}
	inspection, err := Inspect(s.Folder)
	if err != nil {
		return nil, err
	}
	damage, err := inspection.Salvage()
	if err != nil {
		return nil, err
	}
	return damage, s.startNATS()
}

func (s *Server) startNATS() (err error) {
	dir := s.Folder.Path(datadir.StoreDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	s.nats, err = server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, MaxPayload: 64 << 20, MaxPending: 256 << 20,
		JetStream: true, StoreDir: dir, SyncAlways: true,
		// The history streams have their own limits; the default here would depend on free disk space.
		JetStreamMaxStore: 1 << 50, JetStreamMaxMemory: 64 << 20,
	})
	if err != nil {
		return err
	}
	log := new(fatalLog)
	s.nats.SetLogger(log, false, false)
	s.nats.Start()
	if reason := log.reason.Load(); reason != nil {
		return fmt.Errorf("its server did not start: %s", *reason)
	}
	if !s.nats.JetStreamEnabled() || !s.nats.ReadyForConnections(readyTimeout) {
		return errors.New("its server did not start")
	}
	return nil
}

// InProcessConn opens a connection to the running server.
func (s *Server) InProcessConn() (net.Conn, error) { return s.nats.InProcessConn() }

// Stop shuts the server down and releases the lock. If clean is set, it records the shutdown for the next start. Unless
// liveChunks is nil, it also zeroes deleted data in the files, keeping the object chunks on those subjects.
func (s *Server) Stop(clean bool, liveChunks map[string]bool) {
	if s.nats != nil {
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
	}
	if liveChunks != nil {
		_ = scrub(s.Folder, liveChunks) // the next process tries again
	}
	if clean {
		writeShutdownRecord(s.Folder)
	}
	_ = s.lock.Unlock() // exiting would release it too
}

// fatalLog is a logger that keeps only the fatal error, which the NATS server's Start does not return.
type fatalLog struct{ reason atomic.Pointer[string] }

func (l *fatalLog) Fatalf(f string, args ...any) { l.reason.Store(new(fmt.Sprintf(f, args...))) }
func (*fatalLog) Noticef(string, ...any)         {}
func (*fatalLog) Warnf(string, ...any)           {}
func (*fatalLog) Errorf(string, ...any)          {}
func (*fatalLog) Debugf(string, ...any)          {}
func (*fatalLog) Tracef(string, ...any)          {}

// scrubFile exists from just before a secret is sealed until its plaintext copies have been overwritten.
const scrubFile = "scrub"

// RequestScrub asks the next process that stops the server to overwrite the data of replaced and deleted messages,
// which the server leaves in its block files. It does nothing for a shared store, whose files are out of reach.
func (l *MarkLog) RequestScrub() error {
	if l == nil {
		return nil
	}
	return datadir.WriteAtomic(l.folder.Path(scrubFile), nil)
}

// ScrubRequested reports whether RequestScrub has been called since the last scrub.
func (s *Server) ScrubRequested() bool { return s.Folder.Has(scrubFile) }

// scrub overwrites outdated ledger values, and the object chunks that are not live. The server must have stopped.
func scrub(f datadir.Folder, liveChunks map[string]bool) error {
	objects, ledgers := newStreamFiles(f, Layout.Objects), newStreamFiles(f, Layout.Ledgers)
	err := errors.Join(
		objects.scrub(func(r blockfile.Record) bool {
			return strings.HasPrefix(string(r.Subject), Layout.ObjectChunkPrefix) && !liveChunks[string(r.Subject)]
		}),
		ledgers.scrub(func(r blockfile.Record) bool { return r.Sequence < ledgers.subjects[string(r.Subject)].last }),
	)
	if err != nil {
		return err
	}
	return os.Remove(f.Path(scrubFile))
}

// scrub fills the data of the outdated messages with zeros. Every record keeps its position and its size.
func (sf *streamFiles) scrub(isOutdated func(blockfile.Record) bool) error {
	if err := sf.scan(nil); err != nil {
		return err
	}
	for _, b := range sf.blocks {
		block, err := os.ReadFile(sf.path(b.name))
		if err != nil {
			return err
		}
		before, codec := bytes.Clone(block), sf.codec(b)
		codec.ReadBlock(block, func(r blockfile.Record) {
			if !r.Deleted && isOutdated(r) {
				clear(r.Data)
				codec.UpdateChecksum(r)
			}
		})
		if bytes.Equal(block, before) {
			continue
		}
		// The index holds the checksum of each block's last record.
		if err := sf.removeIndex(); err != nil {
			return err
		}
		if err := datadir.WriteAtomic(sf.path(b.name), block); err != nil {
			return err
		}
	}
	return nil
}
