package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// storedSet makes a tally a base64 string inside a JSON record.
type storedSet struct{ *metrics.Set }

func (t storedSet) MarshalJSON() ([]byte, error) {
	data, err := t.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

func (t *storedSet) UnmarshalJSON(text []byte) error {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil {
		return err
	}
	t.Set = new(metrics.Set)
	return t.UnmarshalBinary(data)
}

type storedSum struct {
	Sequence uint64    `json:"sequence"`
	Set      storedSet `json:"tally"`
}

type storedWindow struct {
	state.Window
	storedSum
	Partial bool `json:"partial,omitempty"`
}

type storedTotals struct {
	storedSum
	First   uint64         `json:"first,omitempty"`
	Elapsed time.Duration  `json:"elapsed_ns"`
	Windows []storedWindow `json:"windows,omitempty"`
	// Progress is by agent.
	Progress map[string]state.Progress `json:"progress,omitempty"`
}

func newStoredSum(s *metrics.Sum) storedSum { return storedSum{s.Sequence, storedSet{&s.Metrics}} }

func (s storedSum) loadInto(sum *metrics.Sum) *metrics.Sum {
	if sum.Sequence = s.Sequence; s.Set.Set != nil {
		sum.Metrics.Merge(s.Set.Set)
	}
	return sum
}

// PutSample adds a sample to the history. An agent puts its samples one at a time. Putting one
// again under the same id, after a failure whose outcome is unknown, does not count it twice.
func (s *Store) PutSample(ctx context.Context, id string, sample metrics.Sample) error {
	data, err := sample.MarshalBinary()
	if err != nil {
		return err
	}
	return s.seconds.put(ctx, sample.Run, sample.Agent, id, data)
}

// SequencedSample is a sample with its place in the history.
type SequencedSample struct {
	metrics.Sample
	Sequence uint64
	Err      error
}

// sampleReader is of a run's samples, or of all with "*", that come after a sequence number.
func (s *Store) sampleReader(ctx context.Context, run string, after uint64, visit func(SequencedSample) error) *reader {
	return &reader{stream: s.seconds.stream, filter: s.seconds.entryFilter(run), after: after, visit: func(m *message) error {
		var sample metrics.Sample
		if err := readEntry(ctx, s.seconds, m, &sample); errors.Is(err, errPartsExpired) {
			return nil
		} else if err != nil {
			return err
		}
		return visit(SequencedSample{Sample: sample, Sequence: m.Sequence})
	}}
}

// LastSampleSequence returns the sequence number of the newest sample, or 0.
func (s *Store) LastSampleSequence(ctx context.Context) (uint64, error) {
	last, err := s.seconds.latest(ctx, s.seconds.entryFilter("*"))
	return revisionOf(last), err
}

// WatchSamples delivers in order every sample after a sequence number, until ctx
// ends or one has Err. It outlasts any outage of a shared store.
func (s *Store) WatchSamples(ctx context.Context, after uint64) (<-chan SequencedSample, error) {
	if s.conn.IsClosed() {
		return nil, errDisconnected
	}
	samples := make(chan SequencedSample)
	f := s.sampleReader(ctx, "*", after, func(n SequencedSample) error { return send(ctx, samples, n) })
	go func() {
		if err := f.follow(ctx, func(time.Time) error { return nil }); ctx.Err() == nil {
			_ = send(ctx, samples, SequencedSample{Err: err}) // nobody listens once ctx has ended
		}
	}()
	return samples, nil
}

// PutTotals saves the sum of a run's samples so far. It outlasts them.
func (t *LeaderTerm) PutTotals(ctx context.Context, run string, totals *metrics.Totals) error {
	return t.store.putTotals(ctx, run, totals, func() error {
		_, err := t.checkLease(ctx)
		return err
	})
}

// putTotals replaces the saved totals only if approve agrees.
func (s *Store) putTotals(ctx context.Context, run string, totals *metrics.Totals, approve func() error) error {
	stored := storedTotals{storedSum: newStoredSum(&totals.Sum), First: totals.First, Elapsed: totals.Elapsed, Progress: totals.Progress}
	for w, sum := range totals.Windows {
		stored.Windows = append(stored.Windows, storedWindow{w, newStoredSum(sum), sum.Partial})
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return s.putObject(ctx, "totals/"+run, nil, bytes.NewReader(data), func([]byte) error { return approve() })
}

// Totals returns a run's figures: the last saved sum, and every sample since.
// A window that was not saved is added up from the seconds, and is Partial if
// some that it needs are gone.
func (s *Store) Totals(ctx context.Context, run string, windows ...state.Window) (*metrics.Totals, error) {
	totals, err := s.SavedTotals(ctx, run)
	if err != nil {
		return nil, fmt.Errorf("reading the figures of run %s: %w", run, err)
	}
	windows = slices.DeleteFunc(slices.Clone(windows), func(w state.Window) bool { return totals.Windows[w] != nil || w == state.Window{} })
	for _, w := range windows {
		totals.Track(w, new(metrics.Sum))
	}
	err = s.eachSample(ctx, run, totals.CompleteThrough(), func(n SequencedSample) error {
		totals.Add(n.Sequence, n.Sample)
		return nil
	})
	if err != nil || len(windows) == 0 {
		return totals, err
	}
	// Asked afterwards, so that seconds which went during the reading count as gone.
	whole, err := s.completeFrom(ctx, run, totals)
	for _, w := range windows {
		totals.Windows[w].Partial = w.After < whole
	}
	return totals, err
}

// completeFrom returns the time in a run from which every sample is still kept.
func (s *Store) completeFrom(ctx context.Context, run string, totals *metrics.Totals) (time.Duration, error) {
	var p metrics.Sample
	oldest, err := readNext(ctx, s.seconds, run, 0, &p)
	switch {
	case err != nil || totals.First == 0 || oldest != 0 && oldest <= totals.First:
		return 0, err
	case oldest == 0:
		return totals.Elapsed + time.Second, nil
	}
	return time.Duration(p.Second+1) * time.Second, nil // a second may have several samples
}

// eachSample visits the samples that a run has now, after a sequence number.
func (s *Store) eachSample(ctx context.Context, run string, after uint64, visit func(SequencedSample) error) error {
	last, err := s.seconds.latest(ctx, s.seconds.entryFilter(run))
	if last == nil {
		return err
	}
	f := s.sampleReader(ctx, run, after, visit)
	defer f.close()
	if err = f.readThrough(ctx, last.Sequence); err == nil && f.after < last.Sequence {
		return fmt.Errorf("the seconds of run %s expired while they were read; try again", run)
	}
	return err
}

// SavedTotals returns a run's figures as they were last saved, which may be none.
func (s *Store) SavedTotals(ctx context.Context, run string) (*metrics.Totals, error) {
	totals := new(metrics.Totals)
	data, err := s.readObject(ctx, "totals/"+run)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return totals, nil
	} else if err != nil {
		return nil, err
	}
	var stored storedTotals
	err = json.Unmarshal(data, &stored)
	stored.loadInto(&totals.Sum)
	totals.First, totals.Elapsed, totals.Progress = stored.First, stored.Elapsed, stored.Progress
	for _, w := range stored.Windows {
		totals.Track(w.Window, w.loadInto(&metrics.Sum{Partial: w.Partial}))
	}
	return totals, err
}
