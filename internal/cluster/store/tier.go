package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// partsHeader lists the sequence numbers of the parts of an entry that is too large for one message.
const partsHeader = "Simload-Parts"

// errPartsExpired is the error for an entry so old that some of its parts have been dropped.
var errPartsExpired = errors.New("its parts have expired")

// tier is the metrics history at one resolution. Entries are on the subjects RUN.WRITER, parts on RUN.parts.WRITER.
type tier struct{ stream }

func (t tier) entryFilter(run string) string { return t.prefix + run + ".*" }

// put adds an entry, once for each id. A large entry is split, and becomes visible only after all its parts are stored.
func (t tier) put(ctx context.Context, run, writer, id string, data []byte) error {
	m := pack(t.prefix+run+"."+keyHash(writer), data)
	if maxBytes := t.store.maxDataBytes(); len(m.Data) > maxBytes {
		var parts []string
		for part := range slices.Chunk(m.Data, maxBytes) {
			sequence, err := t.publish(ctx, &nats.Msg{Subject: t.prefix + run + ".parts." + keyHash(writer), Data: part})
			if err != nil {
				return err
			}
			parts = append(parts, strconv.FormatUint(sequence, 10))
		}
		m.Data = nil
		m.Header.Set(partsHeader, strings.Join(parts, " "))
	}
	return t.appendOnce(ctx, m, id, nil)
}

// readEntry decodes what put stored.
func readEntry[T any](ctx context.Context, t tier, m *message, into *T) error {
	data := m.Data
	for text := range strings.FieldsSeq(m.Header.Get(partsHeader)) {
		sequence, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return err
		}
		part, err := retryRead(ctx, t.store, func(ctx context.Context) (*message, error) { return t.GetMsg(ctx, sequence) })
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return errPartsExpired
		} else if err != nil {
			return err
		}
		data = append(slices.Clip(data), part.Data...)
	}
	if err := unpackInto(m.Header, data, into); err != nil {
		return fmt.Errorf("entry %d of %s in the store is damaged: %w", m.Sequence, m.Subject, err)
	}
	return nil
}

// readNext decodes a run's first complete entry after a sequence number, and returns its sequence number, or 0 if none.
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

// drop deletes a run's entries up to and including a sequence number. Their parts are deleted by the next drop, since
// the parts of a later entry may be interleaved with them.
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
	remaining, err := t.next(ctx, t.entryFilter(run), through)
	if err != nil {
		return err
	}
	before := oldest.Sequence
	if remaining == nil {
		before = through
	}
	return t.purge(ctx, t.prefix+run+".parts.*", before)
}

// runs returns the ids of the runs that have entries.
func (t tier) runs(ctx context.Context) (map[string]bool, error) {
	info, err := retryRead(ctx, t.store, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		handle, err := t.store.js.Stream(ctx, t.name()) // a new handle, since Info modifies it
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
