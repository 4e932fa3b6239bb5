package store

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// partsHeader lists by sequence number the parts of an entry that is too large for one message.
const partsHeader = "Simload-Parts"

// errPartsExpired is for an entry so old that it has begun to be dropped.
var errPartsExpired = errors.New("its parts have expired")

// tier is the history at one resolution. Its subjects are RUN.WRITER for entries, and RUN.parts.WRITER.
type tier struct{ stream }

func (t tier) entryFilter(run string) string { return t.prefix + run + ".*" }

// put adds an entry, once for each id. A large one counts only when all its parts are stored.
func (t tier) put(ctx context.Context, run, writer, id string, data []byte) error {
	m := pack(t.prefix+run+"."+keyHash(writer), data)
	if room := t.store.maxDataBytes(); len(m.Data) > room {
		var parts []string
		for part := range slices.Chunk(m.Data, room) {
			sequence, err := t.publish(ctx, &nats.Msg{Subject: t.prefix + run + ".parts." + keyHash(writer), Data: part})
			if err != nil {
				return err
			}
			parts = append(parts, strconv.FormatUint(sequence, 10))
		}
		m.Data = nil
		m.Header.Set(partsHeader, strings.Join(parts, " "))
	}
	return t.append(ctx, m, id)
}

// readEntry decodes what put stored.
func readEntry[T any](ctx context.Context, t tier, m *message, into *T) error {
	data := m.Data
	for text := range strings.FieldsSeq(m.Header.Get(partsHeader)) {
		sequence, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return err
		}
		part, err := ask(ctx, t.store, func(ctx context.Context) (*message, error) { return t.GetMsg(ctx, sequence) })
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return errPartsExpired
		} else if err != nil {
			return err
		}
		data = append(slices.Clip(data), part.Data...)
	}
	if err := decodeEntry(m.Header, data, into); err != nil {
		return fmt.Errorf("entry %d of %s in the store is damaged: %w", m.Sequence, m.Subject, err)
	}
	return nil
}

// decodeEntry reads JSON, unless the entry has a stored form of its own.
func decodeEntry[T any](header nats.Header, data []byte, into *T) error {
	own, ok := any(into).(encoding.BinaryUnmarshaler)
	if !ok {
		return unpackJSON(header, data, into)
	}
	data, err := unpack(header, data)
	if err != nil {
		return err
	}
	return own.UnmarshalBinary(data)
}

// readNext decodes a run's oldest whole entry after a sequence number, and returns its own, or 0.
func readNext[T any](ctx context.Context, t tier, run string, after uint64, into *T) (uint64, error) {
	for {
		m, err := t.next(ctx, t.entryFilter(run), after)
		if m == nil {
			return 0, err
		}
		if err := readEntry(ctx, t, m, into); !errors.Is(err, errPartsExpired) {
			return m.Sequence, err
		}
		after = m.Sequence
	}
}

// drop removes a run's entries up to and including a sequence number. Parts
// go one drop later, since those of a later entry may lie among these.
func (t tier) drop(ctx context.Context, run string, through uint64) error {
	oldest, err := t.next(ctx, t.entryFilter(run), 0)
	if oldest == nil || oldest.Sequence > through {
		return err
	}
	if err := t.store.marks.AllowHoles(t.prefix, through); err != nil {
		return err
	}
	if err := t.store.marks.Forget(t.prefix+run+".", through); err != nil {
		return err
	}
	if err := t.purge(ctx, t.entryFilter(run), through+1); err != nil {
		return err
	}
	left, err := t.next(ctx, t.entryFilter(run), through)
	if err != nil {
		return err
	}
	before := oldest.Sequence
	if left == nil {
		before = through
	}
	return t.purge(ctx, t.prefix+run+".parts.*", before)
}

// runs returns those that have entries.
func (t tier) runs(ctx context.Context) (map[string]bool, error) {
	info, err := ask(ctx, t.store, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		// A handle of its own, since Info writes to the one that it is called on.
		handle, err := t.store.js.Stream(ctx, t.CachedInfo().Config.Name)
		if err != nil {
			return nil, err
		}
		return handle.Info(ctx, jetstream.WithSubjectFilter(t.entryFilter("*")))
	})
	if err != nil {
		return nil, err
	}
	runs := map[string]bool{}
	for subject := range info.State.Subjects {
		run, _, _ := strings.Cut(strings.TrimPrefix(subject, t.prefix), ".")
		runs[run] = true
	}
	return runs, nil
}
