package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
)

// The headers of stored messages.
const (
	// writeHeader names a write, so that its writer can tell whether it was made.
	writeHeader    = "Simload-Write"
	encodingHeader = "Simload-Encoding"
)

const (
	// minMaxPayload is the smallest max_payload with which a workspace is created.
	minMaxPayload = 64 << 10
	// minCompressedBytes is the size from which a message is compressed. Anything smaller fits every server.
	minCompressedBytes = minMaxPayload - headerBytes
	// headerBytes is the part of max_payload that is left for headers.
	headerBytes = 4 << 10
)

// errConflict is what a compare-and-set fails with when another write came first.
var errConflict = errors.New("another writer came first")

// The options are valid.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))
		return d
	})
)

// message is one that a stream holds.
type message = jetstream.RawStreamMsg

// pack makes a message of data, which it compresses if it is large.
func pack(subject string, data []byte) *nats.Msg {
	m := nats.NewMsg(subject)
	if m.Data = data; len(data) >= minCompressedBytes {
		m.Data = compressor().EncodeAll(data, nil)
		m.Header.Set(encodingHeader, "zstd")
	}
	return m
}

func unpack(header nats.Header, data []byte) ([]byte, error) {
	if header.Get(encodingHeader) == "" {
		return data, nil
	}
	return decompressor().DecodeAll(data, nil)
}

// maxDataBytes is the most data that one message can have.
func (s *Store) maxDataBytes() int { return max(int(s.conn.MaxPayload())-headerBytes, headerBytes) }

func (s *Store) checkSize(m *nats.Msg) error {
	if len(m.Data) > s.maxDataBytes() {
		return fmt.Errorf("a message of %s is too large for the NATS server, whose max_payload is %s: raise that",
			humanize.IBytes(uint64(len(m.Data))), humanize.IBytes(uint64(s.conn.MaxPayload())))
	}
	return nil
}

func newID() string { return rand.Text()[:12] }

// stream is one of a workspace's streams. Its methods ride out an election.
type stream struct {
	jetstream.Stream
	store *Store
	// prefix begins its subjects.
	prefix string
	// usage is nil for the history, which drops its oldest, and for the embedded store.
	usage *streams.Usage
}

func (st stream) name() string { return st.CachedInfo().Config.Name }

func (st stream) replicas() int { return max(st.CachedInfo().Config.Replicas, 1) }

// latest returns the newest message that matches a filter, or nil.
func (st stream) latest(ctx context.Context, filter string) (*message, error) {
	return ignoreNotFound(ask(ctx, st.store, func(ctx context.Context) (*message, error) { return st.GetLastMsgForSubject(ctx, filter) }))
}

// next returns the oldest message after a sequence number that matches a filter, or nil.
func (st stream) next(ctx context.Context, filter string, after uint64) (*message, error) {
	return ignoreNotFound(ask(ctx, st.store, func(ctx context.Context) (*message, error) {
		return st.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(filter))
	}))
}

func ignoreNotFound(m *message, err error) (*message, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return m, err
}

// revisionOf is 0 for no message.
func revisionOf(m *message) uint64 {
	if m == nil {
		return 0
	}
	return m.Sequence
}

// purge removes what matches a filter and comes before a sequence number, or all of it with 0.
func (st stream) purge(ctx context.Context, filter string, before uint64) error {
	if before == 1 { // the server would take it for all
		return nil
	}
	return st.store.retry(ctx, 0, func(ctx context.Context) error {
		return st.Purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeSequence(before))
	})
}

// publish may store the message more than once, unless an option forbids it.
func (st stream) publish(ctx context.Context, m *nats.Msg, options ...jetstream.PublishOpt) (sequence uint64, err error) {
	if err := st.store.checkSize(m); err != nil {
		return 0, err
	}
	sequence, err = st.send(ctx, m, options...)
	if errors.Is(err, state.ErrFull) {
		st.store.capacity.set(nearlyFullError{err}, rejectedWriteTTL)
	} else if st.usage != nil {
		st.usage.Add(m.Size())
	}
	return sequence, err
}

func (st stream) send(ctx context.Context, m *nats.Msg, options ...jetstream.PublishOpt) (sequence uint64, err error) {
	if err := st.checkStreamSpace(ctx, streams.HardLimit, m.Size()); err != nil {
		return 0, err
	}
	if err := st.checkAccountSpace(ctx, m.Size()); err != nil {
		return 0, err
	}
	err = st.store.retry(ctx, len(m.Data), func(ctx context.Context) error {
		ack, err := st.store.js.PublishMsg(ctx, m, options...)
		if err == nil {
			sequence = ack.Sequence
		}
		return err
	})
	return sequence, st.explainWrite(err)
}

// compareAndSwap stores a message if the latest on its subject still has the given revision,
// and returns the new one. A write that was refused or timed out may have been
// made by an earlier try, so it looks. With errConflict comes what it found, if anything.
func (st stream) compareAndSwap(ctx context.Context, m *nats.Msg, revision uint64) (uint64, *message, error) {
	id := cmp.Or(m.Header.Get(writeHeader), newID())
	m.Header.Set(writeHeader, id)
	// behind is since when the store has answered with something older than the revision.
	var behind time.Time
	for began, tries := time.Now(), 1; ; tries++ {
		written, err := st.publish(ctx, m, jetstream.WithExpectLastSequencePerSubject(revision))
		refused := errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence || errorCode(err) == codeWriteInFlight
		// The embedded store times out only when it was frozen. A shared one has been retried already.
		if !refused && (st.store.shared || !errors.Is(err, context.DeadlineExceeded)) {
			return written, nil, err
		}
		found, unread := st.latest(ctx, m.Subject)
		if behind.IsZero() || revisionOf(found) >= revision {
			behind = time.Now()
		}
		switch {
		case unread != nil:
			return 0, nil, unread
		case found != nil && found.Header.Get(writeHeader) == id:
			return found.Sequence, nil, nil
		case revisionOf(found) > revision, found == nil && revision > 0:
			return 0, found, errConflict
		case revisionOf(found) < revision && time.Since(behind) > maxReplicaLag:
			return 0, nil, state.ErrReplaced
		case tries >= 3 && time.Since(began) > outage:
			return 0, nil, err
		}
		// The write that is in the way has not been committed yet.
		if err := st.store.pause(ctx, retryPause); errors.Is(err, context.DeadlineExceeded) && st.store.shared {
			return 0, nil, st.store.silence(err)
		} else if err != nil {
			return 0, nil, err
		}
	}
}

const (
	maxTailIDs = 8
	maxTails   = 1024
)

// tailCache remembers how the subjects that this process appends to end, which saves a read for each write.
type tailCache struct {
	mu        sync.Mutex
	bySubject map[string]tail
}

type tail struct {
	revision uint64
	// ids are the latest that were stored, newest first.
	ids []string
}

func (t *tailCache) get(subject string) tail {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bySubject[subject]
}

func (t *tailCache) set(subject string, end tail) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySubject == nil || len(t.bySubject) > maxTails {
		t.bySubject = map[string]tail{}
	}
	t.bySubject[subject] = end
}

func (t *tailCache) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bySubject = nil
}

// append adds a message to a subject that has one writer, once for each id and in order. Being a
// compare-and-set, it needs no duplicate window, and a copy that arrives late is refused.
func (st stream) append(ctx context.Context, m *nats.Msg, id string) error {
	return st.appendIf(ctx, m, id, func(*message, uint64) error { return nil })
}

// appendIf is append, but asks goOn whenever the subject does not end with the revision that was last written.
func (st stream) appendIf(ctx context.Context, m *nats.Msg, id string, goOn func(*message, uint64) error) error {
	end := st.store.tails.get(m.Subject)
	if slices.Contains(end.ids, id) {
		return nil
	}
	m.Header.Set(writeHeader, id)
	for {
		written, found, err := st.compareAndSwap(ctx, m, end.revision)
		if err == nil {
			st.store.tails.set(m.Subject, tail{written, prepend(id, end.ids, maxTailIDs)})
		}
		if !errors.Is(err, errConflict) {
			return err
		}
		if err := goOn(found, end.revision); err != nil {
			return err
		}
		end.revision = revisionOf(found)
	}
}

func prepend(id string, ids []string, limit int) []string {
	return append([]string{id}, ids[:min(len(ids), limit-1)]...)
}
