package store

import (
	"context"
	"fmt"
	"math"

	"github.com/simload/simload/internal/metrics"
)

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
