package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
)

// The headers of stored messages.
const (
	// writeIDHeader holds a unique id, by which a writer can recognize its write after a lost acknowledgement.
	writeIDHeader  = "Simload-Write"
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

// errConflict is what a compare-and-set fails with if another write came first.
var errConflict = errors.New("another writer came first")

// These ignore errors, which only invalid options can cause.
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

// message is a message as read from a stream, with its sequence number and time.
type message = jetstream.RawStreamMsg

// pack builds a message, and compresses its data if it is large.
func pack(subject string, data []byte) *nats.Msg {
	m := nats.NewMsg(subject)
	m.Data = data
	if len(data) >= minCompressedBytes {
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

// unpackInto unpacks data and decodes it: with UnmarshalBinary if the value has that method, and otherwise as JSON.
func unpackInto[T any](header nats.Header, data []byte, value *T) error {
	data, err := unpack(header, data)
	if err != nil {
		return err
	}
	if binary, ok := any(value).(encoding.BinaryUnmarshaler); ok {
		return binary.UnmarshalBinary(data)
	}
	return json.Unmarshal(data, value)
}

// maxDataBytes returns the most data that fits in one message.
func (s *Store) maxDataBytes() int { return max(int(s.conn.MaxPayload())-headerBytes, headerBytes) }

func (s *Store) checkSize(m *nats.Msg) error {
	if len(m.Data) > s.maxDataBytes() {
		return fmt.Errorf("a message of %s is too large for the NATS server, whose max_payload is %s: raise that",
			streams.FormatBytes(int64(len(m.Data))), streams.FormatBytes(s.conn.MaxPayload()))
	}
	return nil
}

func newID() string { return rand.Text()[:12] }

// stream is a handle on one of a workspace's streams. Its methods retry during a NATS leader election.
type stream struct {
	jetstream.Stream
	store  *Store
	prefix string         // begins all of the stream's subjects
	usage  *streams.Usage // nil for the embedded store, and for streams of metrics
}

func (st stream) name() string { return st.CachedInfo().Config.Name }

func (st stream) replicas() int { return max(st.CachedInfo().Config.Replicas, 1) }

// latest returns the newest message that matches a filter, or nil.
func (st stream) latest(ctx context.Context, filter string) (*message, error) {
	return retryRead(ctx, st.store, func(ctx context.Context) (*message, error) { return st.tryLatest(ctx, filter) })
}

// tryLatest is like latest, but does not retry.
func (st stream) tryLatest(ctx context.Context, filter string) (*message, error) {
	m, err := st.GetLastMsgForSubject(ctx, filter)
	return m, ignore(err, jetstream.ErrMsgNotFound)
}

// next returns the oldest message after a sequence number that matches a filter, or nil.
func (st stream) next(ctx context.Context, filter string, after uint64) (*message, error) {
	return retryRead(ctx, st.store, func(ctx context.Context) (*message, error) { return st.tryNext(ctx, filter, after) })
}

// tryNext is like next, but does not retry.
func (st stream) tryNext(ctx context.Context, filter string, after uint64) (*message, error) {
	m, err := st.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(filter))
	return m, ignore(err, jetstream.ErrMsgNotFound)
}

// ignore returns err, or nil if it is the target.
func ignore(err, target error) error {
	if errors.Is(err, target) {
		return nil
	}
	return err
}

// revisionOf returns a message's sequence number, which is the revision for a compare-and-set, or 0 for nil.
func revisionOf(m *message) uint64 {
	if m == nil {
		return 0
	}
	return m.Sequence
}

// purge deletes the messages that match a filter and precede a sequence number. With 0 it deletes all that match.
func (st stream) purge(ctx context.Context, filter string, before uint64) error {
	if before == 1 { // nothing precedes 1, but the server would treat it like 0
		return nil
	}
	return st.store.retry(ctx, 0, func(ctx context.Context) error {
		return st.Purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeSequence(before))
	})
}

// publish stores a message and returns its sequence number. A retry may store it twice, unless an option prevents that.
func (st stream) publish(ctx context.Context, m *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	if err := st.store.checkSize(m); err != nil {
		return 0, err
	}
	sequence, err := st.send(ctx, m, options...)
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

// compareAndSwap stores a message if the latest on its subject has the given revision, and returns the new revision.
// After a rejection or a timeout it reads the subject, since an earlier attempt may have succeeded. With errConflict it
// also returns the message that it found, if any.
func (st stream) compareAndSwap(ctx context.Context, m *nats.Msg, revision uint64) (uint64, *message, error) {
	id := cmp.Or(m.Header.Get(writeIDHeader), newID())
	m.Header.Set(writeIDHeader, id)
	// behindSince is when the store began to answer with something older than revision.
	var behindSince time.Time
	for began, tries := time.Now(), 1; ; tries++ {
		newRevision, err := st.publish(ctx, m, jetstream.WithExpectLastSequencePerSubject(revision))
		rejected := errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence || errorCode(err) == codeWriteInFlight
		// The embedded store times out only if its process was frozen. For a shared store, publish has already retried.
		if !rejected && (st.store.shared || !errors.Is(err, context.DeadlineExceeded)) {
			return newRevision, nil, err
		}
		found, readErr := st.latest(ctx, m.Subject)
		if behindSince.IsZero() || revisionOf(found) >= revision {
			behindSince = time.Now()
		}
		switch {
		case readErr != nil:
			return 0, nil, readErr
		case found != nil && found.Header.Get(writeIDHeader) == id:
			return found.Sequence, nil, nil
		case revisionOf(found) > revision, found == nil && revision > 0:
			return 0, found, errConflict
		case revisionOf(found) < revision && time.Since(behindSince) > maxReplicaLag:
			return 0, nil, state.ErrReplaced
		case tries >= 3 && time.Since(began) > defaultRetryTime:
			return 0, nil, err
		}
		// The conflicting write has not been committed yet.
		err = st.store.sleep(ctx, retryPause)
		if errors.Is(err, context.DeadlineExceeded) && st.store.shared {
			return 0, nil, st.store.noAnswerError(err)
		} else if err != nil {
			return 0, nil, err
		}
	}
}

const (
	maxTailIDs = 8
	maxTails   = 1024
)

// tailCache remembers the end of each subject that this process appends to, which saves a read before each write.
type tailCache struct {
	mu        sync.Mutex
	bySubject map[string]tail
}

type tail struct {
	revision uint64
	writeIDs []string // of the latest writes, newest first
}

func (t *tailCache) get(subject string) tail {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bySubject[subject]
}

func (t *tailCache) set(subject string, known tail) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySubject == nil || len(t.bySubject) > maxTails {
		t.bySubject = map[string]tail{}
	}
	t.bySubject[subject] = known
}

func (t *tailCache) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bySubject = nil
}

// appendOnce adds a message to a subject that has one writer, in order and once for each id. It uses compare-and-set,
// so it needs no NATS duplicate window, and a delayed copy is rejected. If the subject does not end with the revision
// that this process last wrote, onConflict, unless nil, can abort with an error.
func (st stream) appendOnce(
	ctx context.Context, m *nats.Msg, id string, onConflict func(found *message, newRevision uint64) error,
) error {
	known := st.store.tails.get(m.Subject)
	if slices.Contains(known.writeIDs, id) {
		return nil
	}
	m.Header.Set(writeIDHeader, id)
	for {
		newRevision, found, err := st.compareAndSwap(ctx, m, known.revision)
		if err == nil {
			st.store.tails.set(m.Subject, tail{newRevision, prepend(id, known.writeIDs, maxTailIDs)})
		}
		if !errors.Is(err, errConflict) {
			return err
		}
		if onConflict != nil {
			if err := onConflict(found, known.revision); err != nil {
				return err
			}
		}
		known.revision = revisionOf(found)
	}
}

func prepend(id string, ids []string, limit int) []string {
	return append([]string{id}, ids[:min(len(ids), limit-1)]...)
}
