package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/store/embedded"
	"github.com/simload/simload/internal/cluster/store/natsconn"
)

// listChunksTimeout limits the listing of objects before a scrub, since a halt may be waiting for the folder's lock.
const listChunksTimeout = time.Second

// Open opens the embedded store in a data folder. It connects to the folder's agent or, if there is none, runs the
// server in this process. It waits up to timeout for another process that holds the lock and does not answer.
func Open(ctx context.Context, f datadir.Folder, timeout time.Duration) (*Store, error) {
	deadline := time.Now().Add(timeout)
	for {
		if _, err := f.CheckFormat(); err != nil {
			return nil, err
		}
		s, err := tryRunServer(ctx, f)
		if err != nil {
			return nil, fmt.Errorf("opening the store in %s: %w", f, f.ExplainAccess(err))
		} else if s != nil {
			return s, nil
		}
		if s, err := DialAgent(ctx, f, time.Until(deadline)); err == nil {
			return s, nil
		}
		if time.Now().After(deadline) {
			if pid := AgentPID(f); pid != 0 {
				return nil, fmt.Errorf("the agent (process %d) does not answer; `simload halt` ends it", pid)
			}
			return nil, fmt.Errorf("another simload process holds %s and does not answer", f.Path(datadir.LockFile))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(datadir.LockRetryInterval):
		}
	}
}

// tryRunServer opens the folder's store in this process. It returns nil if another process holds the lock.
func tryRunServer(ctx context.Context, f datadir.Folder) (*Store, error) {
	server, err := embedded.TryLock(f)
	if server == nil {
		return nil, err
	}
	removeAgentFiles(f)
	f.WriteGitignore()

	// The server cannot be interrupted while it reads its files, which may be 2 GiB after a crash.
	var s *Store
	opened := make(chan error, 1)
	go func() {
		var err error
		if s, err = startServer(context.WithoutCancel(ctx), server); err != nil {
			server.Stop(false, nil)
		}
		opened <- err
	}()
	select {
	case err := <-opened:
		return s, err
	case <-ctx.Done():
		go func() {
			if err := <-opened; err == nil {
				s.Close()
			}
		}()
		return nil, ctx.Err()
	}
}

// startServer starts the server, connects to it, and recovers the records from any damage that was found.
func startServer(ctx context.Context, server *embedded.Server) (*Store, error) {
	damage, err := server.Start()
	if err != nil {
		return nil, err
	}
	s, err := connectEmbedded(ctx, server.Folder, nats.InProcessServer(server))
	if err != nil {
		return nil, err
	}
	s.server = server
	if damage != nil {
		if err = s.recoverRecords(ctx, damage); err == nil {
			err = server.Folder.WriteDamage(damage)
		}
	}
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	server.Folder.WriteFormat()
	return s, nil
}

// connectEmbedded connects to a running embedded server, and creates any streams that are missing.
func connectEmbedded(ctx context.Context, f datadir.Folder, options ...nats.Option) (*Store, error) {
	conn, err := natsconn.DialEmbedded(options...)
	if err != nil {
		return nil, err
	}
	s := newStore(conn, embedded.Layout, false)
	if err := s.bind(ctx, true); err != nil {
		conn.Close()
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	if s.marks, err = embedded.OpenMarkLog(f); err != nil {
		conn.Close()
		return nil, err
	}
	s.js = markingJetStream{s.js, s}
	return s, nil
}

// markingJetStream adds each durable write to the mark log, before the writer learns that it succeeded.
type markingJetStream struct {
	jetstream.JetStream
	store *Store
}

func (js markingJetStream) PublishMsg(
	ctx context.Context, m *nats.Msg, options ...jetstream.PublishOpt,
) (*jetstream.PubAck, error) {
	ack, err := js.JetStream.PublishMsg(ctx, m, options...)
	if err == nil && js.store.needsMark(m.Subject) {
		js.store.marks.Add(m.Subject, ack.Sequence)
	}
	return ack, err
}

// needsMark is false for heartbeats and the like, whose loss is harmless, and for chunks, which their object counts.
func (s *Store) needsMark(subject string) bool {
	if key, isControl := strings.CutPrefix(subject, s.control.prefix); isControl {
		return key == workspaceKey || strings.HasPrefix(key, runKey) || strings.HasPrefix(key, poolKey)
	}
	return !strings.HasPrefix(subject, s.layout.ObjectChunkPrefix)
}

// liveChunks returns the subjects of the chunks that belong to an object, or nil if they cannot be listed.
func (s *Store) liveChunks() map[string]bool {
	ctx, cancel := context.WithTimeout(context.Background(), listChunksTimeout)
	defer cancel()
	objects, err := s.listObjects(ctx)
	if err != nil {
		return nil // the next process scrubs instead
	}
	live := map[string]bool{}
	for _, o := range objects {
		live[s.chunkSubject(o)] = true
	}
	return live
}
