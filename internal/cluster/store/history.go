package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/metrics"
)

// storedSpan is the JSON of a span: a run's metrics for one minute or hour. The key "tally", like "outlines" in the
// subjects and ids below, keeps the spelling of stored format 1.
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

// putSpan stores a span under its range of sequence numbers, so that storing it again has no effect.
func (t tier) putSpan(ctx context.Context, run string, span *metrics.Span) error {
	data, err := json.Marshal(newStoredSpan(span))
	if err != nil {
		return err
	}
	return t.put(ctx, run, compactorWriter, fmt.Sprint(span.First, "/", span.Last), data)
}

// nextSpan returns a run's first span after a position in the tier, or nil, and that span's position.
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

// History visits a run's metrics in time order, without overlap, at the finest resolution that is still kept: hours,
// then minutes, then seconds. The oldest may have expired. If a later period is missing, it fails at the end.
func (s *Store) History(ctx context.Context, run string, visit func(*metrics.Span)) error {
	saved, err := s.SavedTotals(ctx, run)
	if err != nil {
		return err
	}
	visitedAttempts, fromStart := int64(0), false
	err = s.eachSpan(ctx, run, func(span *metrics.Span) {
		visitedAttempts += attemptCount(span.Metrics)
		fromStart = fromStart || span.First <= saved.First
		visit(span)
	})
	if total := attemptCount(&saved.Metrics); err == nil && fromStart && visitedAttempts < total {
		return fmt.Errorf("the history of run %s is damaged: it holds %d of %d attempts, "+
			"so only the whole run can be reported", run, visitedAttempts, total)
	}
	return err
}

// eachSpan is History without the check for missing periods.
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
	return s.eachSample(ctx, run, after, func(sample SequencedSample) error {
		sorter.Add(metrics.SpanOf(sample.Sequence, sample.Sample))
		return nil
	})
}

// firstSampleSequence returns the sequence number of a run's oldest sample, or math.MaxUint64 if it has none.
func (s *Store) firstSampleSequence(ctx context.Context, run string) (uint64, error) {
	second, err := s.seconds.next(ctx, s.seconds.entryFilter(run), 0)
	if second == nil {
		return math.MaxUint64, err
	}
	return second.Sequence, nil
}

// eachSpan visits the spans whose first sample lies between after and before, and returns the last sample covered.
func (t tier) eachSpan(ctx context.Context, run string, after, before uint64, fn func(*metrics.Span)) (uint64, error) {
	span, position, err := t.nextSpan(ctx, run, 0)
	for span != nil && span.First < before {
		if span.First > after {
			after = span.Last
			fn(span)
		}
		span, position, err = t.nextSpan(ctx, run, position)
	}
	return after, err
}

// chartKey is the run id under which the minutes tier holds a run's chart points (the few figures that a chart needs),
// so that both expire together. A day's minutes can take hundreds of megabytes, and their points only a few.
func chartKey(run string) string { return "outlines-" + run }

func (s *Store) putChartPoints(ctx context.Context, run string, minute *metrics.Span) error {
	data, err := minute.ChartPoints().MarshalBinary()
	if err != nil {
		return err
	}
	id := fmt.Sprint("outlines/", minute.First, "/", minute.Last)
	return s.minutes.put(ctx, chartKey(run), compactorWriter, id, data)
}

// ChartPoints visits chart points that cover each of a run's samples once, and returns the last sample's sequence
// number. Unless preferSeconds is set, it reads only the seconds that are not in a stored minute yet.
func (s *Store) ChartPoints(
	ctx context.Context, run string, preferSeconds bool, visit func(*metrics.ChartPoint),
) (after uint64, err error) {
	secondsFrom, err := s.firstSampleSequence(ctx, run)
	if err != nil {
		return 0, err
	}
	oldest := metrics.ChartPoints{First: math.MaxUint64}
	if _, err := readNext(ctx, s.minutes, chartKey(run), 0, &oldest); err != nil {
		return 0, err
	}
	preferSeconds = preferSeconds || oldest.First > secondsFrom // some samples are older than every stored minute
	visitAll := func(points *metrics.ChartPoints) {
		for _, point := range points.Points {
			visit(point)
		}
		after = points.Last
	}
	visitHour := func(hour *metrics.Span) { visitAll(hour.ChartPoints()) }
	if _, err := s.hours.eachSpan(ctx, run, 0, min(oldest.First, secondsFrom), visitHour); err != nil {
		return 0, err
	}
	for position := uint64(0); ; {
		var minute metrics.ChartPoints
		if position, err = readNext(ctx, s.minutes, chartKey(run), position, &minute); err != nil {
			return 0, err
		}
		if position == 0 || minute.First >= secondsFrom && preferSeconds {
			break
		}
		if minute.First > after {
			visitAll(&minute)
		}
	}
	err = s.eachSample(ctx, run, after, func(sample SequencedSample) error {
		visitAll(metrics.SpanOf(sample.Sequence, sample.Sample).ChartPoints())
		return nil
	})
	return after, err
}

// partsHeader lists the sequence numbers of the parts of an entry that is too large for one message.
const partsHeader = "Simload-Parts"

// errPartsExpired is the error for an entry so old that some of its parts have been dropped.
var errPartsExpired = errors.New("its parts have expired")

// tier is the stream of metrics at one resolution. Entries are on the subjects RUN.WRITER, and the parts of a large
// entry on RUN.parts.WRITER. The writer is an agent or the Compactor.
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
