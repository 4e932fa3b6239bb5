package store

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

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
		err = t.put(ctx, run, "archivist", fmt.Sprint(span.First, "/", span.Last), data)
	}
	return err
}

// nextSpan returns a run's oldest span after a sequence number, or nil, and that span's own.
func (t tier) nextSpan(ctx context.Context, run string, after uint64) (*metrics.Span, uint64, error) {
	stored := storedSpan{Sum: storedTally{new(metrics.Tally)}}
	sequence, err := readNext(ctx, t, run, after, &stored)
	if sequence == 0 || err != nil {
		return nil, 0, err
	}
	stored.Tally = stored.Sum.Tally
	return &stored.Span, sequence, nil
}

// lastSpan returns a run's newest span, or nil.
func (t tier) lastSpan(ctx context.Context, run string) (*metrics.Span, error) {
	last, err := t.latest(ctx, t.entries(run))
	if last == nil {
		return nil, err
	}
	span, _, err := t.nextSpan(ctx, run, last.Sequence-1)
	return span, err
}

// History gives a run's figures to visit in order, each stretch once and at the
// best resolution kept: hours, then minutes, then seconds.
func (s *Store) History(ctx context.Context, run string, visit func(*metrics.Span)) error {
	second, err := s.history.next(ctx, s.history.entries(run), 0)
	if err != nil {
		return err
	}
	minute, _, err := s.minutes.nextSpan(ctx, run, 0)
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
	for read := uint64(0); ; {
		span, sequence, err := t.nextSpan(ctx, run, read)
		if span == nil || span.First >= before {
			return after, err
		}
		if read = sequence; span.First > after {
			after = span.Last
			visit(span)
		}
	}
}
