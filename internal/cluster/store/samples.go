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

// storedSet encodes a metrics set as a base64 string in JSON.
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
	Set      storedSet `json:"tally"` // the key keeps the spelling of stored format 1
}

type storedWindow struct {
	state.Window
	storedSum
	Partial bool `json:"partial,omitempty"`
}

type storedTotals struct {
	storedSum
	First    uint64                    `json:"first,omitempty"`
	Elapsed  time.Duration             `json:"elapsed_ns"`
	Windows  []storedWindow            `json:"windows,omitempty"`
	Progress map[string]state.Progress `json:"progress,omitempty"` // by agent
}

func newStoredSum(s *metrics.Sum) storedSum { return storedSum{s.Sequence, storedSet{&s.Metrics}} }

func (s storedSum) loadInto(sum *metrics.Sum) *metrics.Sum {
	sum.Sequence = s.Sequence
	if s.Set.Set != nil {
		sum.Metrics.Merge(s.Set.Set)
	}
	return sum
}

// PutSample stores a sample. An agent must put one at a time. A retry with the same id is not counted twice.
func (s *Store) PutSample(ctx context.Context, id string, sample metrics.Sample) error {
	sample.Exemplars = s.sealPrivate(ctx, sample.Exemplars)
	data, err := sample.MarshalBinary()
	if err != nil {
		return err
	}
	return s.seconds.put(ctx, sample.Run, sample.Agent, id, data)
}

// SequencedSample is a sample with its sequence number in the store. Err is only set in the last value of a watch.
type SequencedSample struct {
	metrics.Sample
	Sequence uint64
	Err      error
}

// sampleReader returns a reader of the samples after a sequence number, for one run or, with "*", for all.
func (s *Store) sampleReader(ctx context.Context, run string, after uint64, visit func(SequencedSample) error) *reader {
	decode := func(m *message) error {
		var sample metrics.Sample
		if err := readEntry(ctx, s.seconds, m, &sample); err != nil {
			return ignore(err, errPartsExpired)
		}
		return visit(SequencedSample{Sample: sample, Sequence: m.Sequence})
	}
	return &reader{stream: s.seconds.stream, filter: s.seconds.entryFilter(run), lastVisited: after, visit: decode}
}

// LastSampleSequence returns the sequence number of the newest sample, or 0.
func (s *Store) LastSampleSequence(ctx context.Context) (uint64, error) {
	last, err := s.seconds.latest(ctx, s.seconds.entryFilter("*"))
	return revisionOf(last), err
}

// WatchSamples delivers every sample after a sequence number, in order, until ctx ends or it delivers an Err. It
// survives any outage of a shared store.
func (s *Store) WatchSamples(ctx context.Context, after uint64) (<-chan SequencedSample, error) {
	if s.conn.IsClosed() {
		return nil, errDisconnected
	}
	samples := make(chan SequencedSample)
	r := s.sampleReader(ctx, "*", after, func(sample SequencedSample) error { return send(ctx, samples, sample) })
	go func() {
		if err := r.follow(ctx, func(time.Time) error { return nil }); ctx.Err() == nil {
			_ = send(ctx, samples, SequencedSample{Err: err}) // nobody listens once ctx has ended
		}
	}()
	return samples, nil
}

// PutTotals saves the sum of a run's samples so far. It is kept after the samples have been dropped.
func (t *LeaderTerm) PutTotals(ctx context.Context, run string, totals *metrics.Totals) error {
	return t.store.putTotals(ctx, run, totals, func([]byte) error {
		_, err := t.checkLease(ctx)
		return err
	})
}

// putTotals replaces the saved totals. approve, unless nil, runs just before the write, and its error cancels it.
func (s *Store) putTotals(ctx context.Context, run string, totals *metrics.Totals, approve func([]byte) error) error {
	stored := storedTotals{newStoredSum(&totals.Sum), totals.First, totals.Elapsed, nil, totals.Progress}
	for w, sum := range totals.Windows {
		stored.Windows = append(stored.Windows, storedWindow{w, newStoredSum(sum), sum.Partial})
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return s.putObject(ctx, totalsPrefix+run, nil, bytes.NewReader(data), approve)
}

// Totals returns a run's saved totals plus every later sample. A window (a time range of the run) that is not in the
// saved totals is computed from the samples, and is Partial if some of those samples have been dropped.
func (s *Store) Totals(ctx context.Context, run string, windows ...state.Window) (*metrics.Totals, error) {
	totals, err := s.SavedTotals(ctx, run)
	if err != nil {
		return nil, fmt.Errorf("reading the figures of run %s: %w", run, err)
	}
	isSaved := func(w state.Window) bool { return totals.Windows[w] != nil || w == state.Window{} }
	windows = slices.DeleteFunc(slices.Clone(windows), isSaved)
	for _, w := range windows {
		totals.Track(w, new(metrics.Sum))
	}
	err = s.eachSample(ctx, run, totals.CompleteThrough(), func(sample SequencedSample) error {
		totals.Add(sample.Sequence, sample.Sample)
		return nil
	})
	if err != nil || len(windows) == 0 {
		return totals, err
	}
	// This is checked afterwards, so that samples that were dropped during the reading count as missing.
	completeFrom, err := s.completeFrom(ctx, run, totals)
	for _, w := range windows {
		totals.Windows[w].Partial = w.After < completeFrom
	}
	return totals, err
}

// completeFrom returns the time in a run from which every sample is still kept.
func (s *Store) completeFrom(ctx context.Context, run string, totals *metrics.Totals) (time.Duration, error) {
	var first metrics.Sample
	oldest, err := readNext(ctx, s.seconds, run, 0, &first)
	switch {
	case err != nil || totals.First == 0 || oldest != 0 && oldest <= totals.First:
		return 0, err
	case oldest == 0:
		return totals.Elapsed + time.Second, nil
	}
	return time.Duration(first.Second+1) * time.Second, nil // a second may have several samples
}

// eachSample visits a run's existing samples after a sequence number.
func (s *Store) eachSample(ctx context.Context, run string, after uint64, visit func(SequencedSample) error) error {
	last, err := s.seconds.latest(ctx, s.seconds.entryFilter(run))
	if last == nil {
		return err
	}
	r := s.sampleReader(ctx, run, after, visit)
	defer r.close()
	err = r.readThrough(ctx, last.Sequence)
	if err == nil && r.lastVisited < last.Sequence {
		return fmt.Errorf("the samples of run %s expired while they were being read; try again", run)
	}
	return err
}

// SavedTotals returns a run's totals as last saved. They are empty if none were saved.
func (s *Store) SavedTotals(ctx context.Context, run string) (*metrics.Totals, error) {
	totals := new(metrics.Totals)
	data, err := s.readObject(ctx, totalsPrefix+run)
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

// SamplesSince visits a run's samples after a sequence number. It is cheap enough to call every second, because it
// fetches a small number of samples without creating a consumer.
func (s *Store) SamplesSince(ctx context.Context, run string, after uint64, visit func(SequencedSample)) error {
	last, err := s.seconds.latest(ctx, s.seconds.entryFilter(run))
	if revisionOf(last) > after+consumerBatch {
		return s.eachSample(ctx, run, after, func(sample SequencedSample) error {
			visit(sample)
			return nil
		})
	}
	for err == nil && after < revisionOf(last) {
		var sample metrics.Sample
		after, err = readNext(ctx, s.seconds, run, after, &sample)
		if after == 0 || err != nil {
			break
		}
		visit(SequencedSample{Sample: sample, Sequence: after})
	}
	return err
}
