package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/simload/simload/internal/metrics"
)

// secondsAge is how long samples are kept, once they are in the totals and in an hour.
const secondsAge = time.Hour

type storedSpan struct {
	metrics.Span
	Set       storedSet    `json:"tally"`
	LateSpans []storedSpan `json:"late,omitempty"`
}

func newStoredSpan(span *metrics.Span) storedSpan {
	stored := storedSpan{Span: *span, Set: storedSet{span.Metrics}}
	for _, late := range span.Late {
		stored.LateSpans = append(stored.LateSpans, newStoredSpan(late))
	}
	return stored
}

func (s storedSpan) span() *metrics.Span {
	s.Metrics = cmp.Or(s.Set.Set, new(metrics.Set))
	for _, late := range s.LateSpans {
		s.Late = append(s.Late, late.span())
	}
	return &s.Span
}

func (s *Store) putSpan(ctx context.Context, t tier, run string, span *metrics.Span) error {
	if span == nil {
		return nil
	}
	data, err := json.Marshal(newStoredSpan(span))
	if err == nil {
		err = t.put(ctx, run, "archivist", fmt.Sprint(span.First, "/", span.Last), data)
	}
	return err
}

// nextSpan returns a run's oldest span after a sequence number, or nil, and that span's own.
func (t tier) nextSpan(ctx context.Context, run string, after uint64) (*metrics.Span, uint64, error) {
	var stored storedSpan
	sequence, err := readNext(ctx, t, run, after, &stored)
	if sequence == 0 || err != nil {
		return nil, 0, err
	}
	return stored.span(), sequence, nil
}

// lastSpan returns a run's newest span, or nil.
func (t tier) lastSpan(ctx context.Context, run string) (*metrics.Span, error) {
	last, err := t.latest(ctx, t.entryFilter(run))
	if last == nil {
		return nil, err
	}
	span, _, err := t.nextSpan(ctx, run, last.Sequence-1)
	return span, err
}

// History gives a run's figures to visit in order, each stretch once and at the
// best resolution kept: hours, then minutes, then seconds. The oldest may
// have expired. If a later stretch is missing, it fails at the end.
func (s *Store) History(ctx context.Context, run string, visit func(*metrics.Span)) error {
	saved, err := s.SavedTotals(ctx, run)
	if err != nil {
		return err
	}
	visited, fromStart := int64(0), false
	err = s.eachSpan(ctx, run, func(span *metrics.Span) {
		visited += attemptCount(span.Metrics)
		fromStart = fromStart || span.First <= saved.First
		visit(span)
	})
	if total := attemptCount(&saved.Metrics); err == nil && fromStart && visited < total {
		return fmt.Errorf("the history of run %s is damaged: it holds %d of %d attempts, so only the whole run can be reported",
			run, visited, total)
	}
	return err
}

func (s *Store) eachSpan(ctx context.Context, run string, visit func(*metrics.Span)) error {
	secondsFrom, err := s.firstSampleSequence(ctx, run)
	if err != nil {
		return err
	}
	minute, _, err := s.minutes.nextSpan(ctx, run, 0)
	if err != nil {
		return err
	}
	hoursUntil := secondsFrom
	if minute != nil {
		hoursUntil = min(hoursUntil, minute.First)
	}
	sorter := metrics.SpanSorter{Visit: visit}
	defer sorter.Flush()
	after, err := s.hours.eachSpan(ctx, run, 0, hoursUntil, sorter.Add)
	if err != nil {
		return err
	}
	if after, err = s.minutes.eachSpan(ctx, run, after, secondsFrom, sorter.Add); err != nil {
		return err
	}
	return s.eachSample(ctx, run, after, func(n SequencedSample) error {
		sorter.Add(metrics.SpanOf(n.Sequence, n.Sample))
		return nil
	})
}

// firstSampleSequence returns the number of a run's oldest sample, or the highest there is if it has none.
func (s *Store) firstSampleSequence(ctx context.Context, run string) (uint64, error) {
	second, err := s.seconds.next(ctx, s.seconds.entryFilter(run), 0)
	if second == nil {
		return math.MaxUint64, err
	}
	return second.Sequence, nil
}

// eachSpan visits those that begin between two samples, and returns the last sample covered.
func (t tier) eachSpan(ctx context.Context, run string, after, before uint64, visit func(*metrics.Span)) (uint64, error) {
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

// chartKey names a run's outlines among the minutes, with which they expire. A
// day's minutes can take hundreds of megabytes, and their outlines a few.
func chartKey(run string) string { return "outlines-" + run }

func (s *Store) putChartPoints(ctx context.Context, run string, minute *metrics.Span) error {
	if minute == nil {
		return nil
	}
	data, err := minute.ChartPoints().MarshalBinary()
	if err != nil {
		return err
	}
	return s.minutes.put(ctx, chartKey(run), "archivist", fmt.Sprint("outlines/", minute.First, "/", minute.Last), data)
}

// ChartPoints gives the outlines of a run's history to visit, each sample once, and returns the
// number of the last. Unless fine is set, it reads only the seconds that are in no minute yet.
func (s *Store) ChartPoints(ctx context.Context, run string, fine bool, visit func(*metrics.ChartPoint)) (after uint64, err error) {
	secondsFrom, err := s.firstSampleSequence(ctx, run)
	if err != nil {
		return 0, err
	}
	oldest := metrics.ChartPoints{First: math.MaxUint64}
	if _, err := readNext(ctx, s.minutes, chartKey(run), 0, &oldest); err != nil {
		return 0, err
	}
	fine = fine || oldest.First > secondsFrom // some seconds are in no minute that is kept
	give := func(o *metrics.ChartPoints) {
		for _, part := range o.Points {
			visit(part)
		}
		after = o.Last
	}
	if _, err := s.hours.eachSpan(ctx, run, 0, min(oldest.First, secondsFrom), func(hour *metrics.Span) { give(hour.ChartPoints()) }); err != nil {
		return 0, err
	}
	for read := uint64(0); ; {
		var minute metrics.ChartPoints
		if read, err = readNext(ctx, s.minutes, chartKey(run), read, &minute); err != nil {
			return 0, err
		}
		if read == 0 || minute.First >= secondsFrom && fine {
			break
		}
		if minute.First > after {
			give(&minute)
		}
	}
	err = s.eachSample(ctx, run, after, func(n SequencedSample) error {
		give(metrics.SpanOf(n.Sequence, n.Sample).ChartPoints())
		return nil
	})
	return after, err
}

// SamplesSince visits the samples that a run has now, after a sequence number.
// It may be called every second: a few are fetched without setting up a consumer.
func (s *Store) SamplesSince(ctx context.Context, run string, after uint64, visit func(SequencedSample)) error {
	last, err := s.seconds.latest(ctx, s.seconds.entryFilter(run))
	if revisionOf(last) > after+consumerBatch {
		return s.eachSample(ctx, run, after, func(n SequencedSample) error {
			visit(n)
			return nil
		})
	}
	for err == nil && after < revisionOf(last) {
		var sample metrics.Sample
		if after, err = readNext(ctx, s.seconds, run, after, &sample); after == 0 || err != nil {
			break
		}
		visit(SequencedSample{Sample: sample, Sequence: after})
	}
	return err
}
