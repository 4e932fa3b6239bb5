package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/metrics"
)

// How long each resolution is kept, and its part of the 2 GiB. These streams are
// apart from the control records, so that a long run cannot crowd out a halt.
const (
	secondsAge = time.Hour
	minutesAge = 24 * time.Hour
	historyAge = 30 * 24 * time.Hour

	secondsBytes = 1 << 30
	minutesBytes = 512 << 20
	hoursBytes   = 512 << 20
)

// tier is the history at one resolution, with a subject for each run.
type tier struct {
	jetstream.Stream
	prefix string
}

// bindHistory gives the seconds no MaxAge: the server would apply it on opening,
// to the samples that a dead agent never got into its totals. An Archivist drops them.
func (s *Store) bindHistory(ctx context.Context) error {
	return errors.Join(
		s.bindTier(ctx, &s.history, "history", "samples", 0, secondsBytes),
		s.bindTier(ctx, &s.minutes, "minutes", "minutes", minutesAge, minutesBytes),
		s.bindTier(ctx, &s.hours, "hours", "hours", historyAge, hoursBytes),
	)
}

func (s *Store) bindTier(ctx context.Context, t *tier, name, subject string, age time.Duration, bytes int64) (err error) {
	t.prefix = s.name + "." + subject + "."
	config := jetstream.StreamConfig{Name: s.name + "_" + name, Subjects: []string{t.prefix + "*"}, MaxAge: age, MaxBytes: bytes}
	switch t.Stream, err = s.js.Stream(ctx, config.Name); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		t.Stream, err = s.js.CreateStream(ctx, config)
	case err == nil && (t.CachedInfo().Config.MaxAge != age || t.CachedInfo().Config.MaxBytes != bytes):
		t.Stream, err = s.js.UpdateStream(ctx, config)
	}
	return err
}

// first and last return a run's oldest and newest message, or nil.
func (t tier) first(ctx context.Context, run string) (*jetstream.RawStreamMsg, error) {
	return ifFound(t.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(t.prefix+run)))
}

func (t tier) last(ctx context.Context, run string) (*jetstream.RawStreamMsg, error) {
	return ifFound(t.GetLastMsgForSubject(ctx, t.prefix+run))
}

func ifFound(msg *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// drop removes a run's messages up to and including a sequence number.
func (t tier) drop(ctx context.Context, run string, through uint64) error {
	return t.Purge(ctx, jetstream.WithPurgeSubject(t.prefix+run), jetstream.WithPurgeSequence(through+1))
}

type storedSpan struct {
	metrics.Span
	Sum storedTally `json:"tally"`
}

func (s *Store) putSpan(ctx context.Context, t tier, run string, span *metrics.Span) error {
	if span == nil {
		return nil
	}
	data, err := json.Marshal(storedSpan{*span, storedTally{span.Tally}})
	if err == nil {
		_, err = s.js.Publish(ctx, t.prefix+run, data, jetstream.WithMsgID(fmt.Sprint(run, "/", span.First, "/", span.Last)))
	}
	return err
}

// decodeSpan takes what a stream returned, and gives nil for no message.
func decodeSpan(msg *jetstream.RawStreamMsg, err error) (*metrics.Span, error) {
	if msg == nil || err != nil {
		return nil, err
	}
	stored := storedSpan{Sum: storedTally{new(metrics.Tally)}}
	if err := json.Unmarshal(msg.Data, &stored); err != nil {
		return nil, fmt.Errorf("entry %d of %s in the store is damaged: %w", msg.Sequence, msg.Subject, err)
	}
	stored.Tally = stored.Sum.Tally
	return &stored.Span, nil
}

// History gives a run's figures to visit in order, each stretch once and at the
// best resolution kept: hours, then minutes, then seconds.
func (s *Store) History(ctx context.Context, run string, visit func(*metrics.Span)) error {
	second, err := s.history.first(ctx, run)
	if err != nil {
		return err
	}
	minute, err := decodeSpan(s.minutes.first(ctx, run))
	if err != nil {
		return err
	}
	secondsFrom, minutesFrom := uint64(math.MaxUint64), uint64(math.MaxUint64)
	if second != nil {
		secondsFrom = second.Sequence
	}
	if minute != nil {
		minutesFrom = minute.First
	}
	seconds := metrics.Rollup{Width: time.Second}
	give := func(span *metrics.Span) {
		if span != nil {
			visit(span)
		}
	}
	if seconds.After, err = s.hours.spans(ctx, run, 0, min(minutesFrom, secondsFrom), visit); err != nil {
		return err
	}
	if seconds.After, err = s.minutes.spans(ctx, run, seconds.After, secondsFrom, visit); err != nil {
		return err
	}
	err = s.eachSample(ctx, run, seconds.After, func(n Numbered) error {
		give(seconds.Add(n.Sequence, n.Sample))
		return nil
	})
	give(seconds.Flush())
	return err
}

// spans visits those that begin between two samples, and returns the last sample covered.
func (t tier) spans(ctx context.Context, run string, after, before uint64, visit func(*metrics.Span)) (uint64, error) {
	for next := uint64(1); ; {
		msg, err := ifFound(t.GetMsg(ctx, next, jetstream.WithGetMsgSubject(t.prefix+run)))
		span, err := decodeSpan(msg, err)
		if span == nil || span.First >= before {
			return after, err
		}
		if next = msg.Sequence + 1; span.First > after {
			after = span.Last
			visit(span)
		}
	}
}
