package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
)

// storedTally makes a tally a base64 string inside a JSON record.
type storedTally struct{ *metrics.Tally }

func (t storedTally) MarshalJSON() ([]byte, error) {
	data, err := t.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

func (t *storedTally) UnmarshalJSON(text []byte) error {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil {
		return err
	}
	t.Tally = new(metrics.Tally)
	return t.UnmarshalBinary(data)
}

type storedSample struct {
	model.Progress
	Tally storedTally `json:"tally"`
}

type storedSum struct {
	Sequence uint64      `json:"sequence"`
	Tally    storedTally `json:"tally"`
}

type storedWindow struct {
	model.Window
	storedSum
	Partial bool `json:"partial,omitempty"`
}

type storedTotals struct {
	storedSum
	First   uint64         `json:"first,omitempty"`
	Elapsed time.Duration  `json:"elapsed_ns"`
	Windows []storedWindow `json:"windows,omitempty"`
}

func storeSum(s *metrics.Sum) storedSum { return storedSum{s.Sequence, storedTally{&s.Tally}} }

func (s storedSum) into(sum *metrics.Sum) *metrics.Sum {
	if sum.Sequence = s.Sequence; s.Tally.Tally != nil {
		sum.Tally.Merge(s.Tally.Tally)
	}
	return sum
}

func (s *Store) sampleSubject(run string) string { return s.history.prefix + run }

// PutSample adds a sample to the history. Putting it again under the same id,
// after a failure whose outcome is unknown, does not count it twice.
func (s *Store) PutSample(ctx context.Context, id string, sample metrics.Sample) error {
	data, err := json.Marshal(storedSample{sample.Progress, storedTally{sample.Tally}})
	if err == nil {
		_, err = s.js.Publish(ctx, s.sampleSubject(sample.Run), data, jetstream.WithMsgID(id))
	}
	return err
}

// Numbered is a sample with its place in the history.
type Numbered struct {
	metrics.Sample
	Sequence uint64
	Err      error
}

func decodeSample(msg jetstream.Msg) Numbered {
	meta, err := msg.Metadata()
	if err != nil {
		return Numbered{Err: err}
	}
	stored := storedSample{Tally: storedTally{new(metrics.Tally)}}
	if err := json.Unmarshal(msg.Data(), &stored); err != nil {
		return Numbered{Err: fmt.Errorf("sample %d in the store is damaged: %w", meta.Sequence.Stream, err)}
	}
	return Numbered{Sample: metrics.Sample{Progress: stored.Progress, Tally: stored.Tally.Tally}, Sequence: meta.Sequence.Stream}
}

// follow delivers in order the samples of a run, or of all with "*", that come
// after a sequence number, until ctx ends.
func (s *Store) follow(ctx context.Context, run string, after uint64) (<-chan Numbered, error) {
	consumer, err := s.history.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{s.sampleSubject(run)}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq: after + 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return nil, err
	}
	samples := make(chan Numbered)
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		select {
		case samples <- decodeSample(msg):
		case <-ctx.Done():
		}
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, consuming.Stop)
	return samples, nil
}

// Samples delivers every sample that is put from now on, until ctx ends.
func (s *Store) Samples(ctx context.Context) (<-chan Numbered, error) {
	stream, err := s.js.Stream(ctx, s.history.CachedInfo().Config.Name)
	if err != nil {
		return nil, err
	}
	return s.follow(ctx, "*", stream.CachedInfo().State.LastSeq)
}

// PutTotals saves the sum of a run's samples so far. It outlasts them.
func (s *Store) PutTotals(ctx context.Context, run string, t *metrics.Totals) error {
	stored := storedTotals{storedSum: storeSum(&t.Sum), First: t.First, Elapsed: t.Elapsed}
	for w, sum := range t.Windows {
		stored.Windows = append(stored.Windows, storedWindow{w, storeSum(sum), sum.Partial})
	}
	data, err := json.Marshal(stored)
	if err == nil {
		_, err = s.objects.PutBytes(ctx, "totals/"+run, data)
	}
	return err
}

// Totals returns a run's figures: the last saved sum, and every sample since.
// A window that was not saved is added up from the seconds, and is Partial if
// some that it needs are gone.
func (s *Store) Totals(ctx context.Context, run string, windows ...model.Window) (*metrics.Totals, error) {
	totals, err := s.savedTotals(ctx, run)
	if err != nil {
		return nil, fmt.Errorf("reading the figures of run %s: %w", run, err)
	}
	windows = slices.DeleteFunc(slices.Clone(windows), func(w model.Window) bool { return totals.Windows[w] != nil || w == model.Window{} })
	for _, w := range windows {
		totals.Track(w, new(metrics.Sum))
	}
	err = s.eachSample(ctx, run, totals.Complete(), func(n Numbered) error {
		totals.Add(n.Sequence, n.Sample)
		return nil
	})
	if err != nil || len(windows) == 0 {
		return totals, err
	}
	// Asked afterwards, so that seconds which went during the reading count as gone.
	whole, err := s.wholeFrom(ctx, run, totals)
	for _, w := range windows {
		totals.Windows[w].Partial = w.After < whole
	}
	return totals, err
}

// wholeFrom returns the time in a run from which every sample is still kept.
func (s *Store) wholeFrom(ctx context.Context, run string, totals *metrics.Totals) (time.Duration, error) {
	oldest, err := s.history.first(ctx, run)
	switch {
	case err != nil || totals.First == 0 || oldest != nil && oldest.Sequence <= totals.First:
		return 0, err
	case oldest == nil:
		return totals.Elapsed + time.Second, nil
	}
	var p model.Progress
	err = json.Unmarshal(oldest.Data, &p)
	return time.Duration(p.Second+1) * time.Second, err // a second may have several samples
}

// eachSample visits the samples that a run has now, after a sequence number.
func (s *Store) eachSample(ctx context.Context, run string, after uint64, visit func(Numbered) error) error {
	last, err := s.history.last(ctx, run)
	if last == nil || last.Sequence <= after {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	samples, err := s.follow(ctx, run, after)
	for err == nil && after < last.Sequence {
		select {
		case sample := <-samples:
			if after, err = sample.Sequence, sample.Err; err == nil {
				err = visit(sample)
			}
		case <-time.After(time.Second):
			if _, gone := s.history.GetMsg(ctx, last.Sequence); errors.Is(gone, jetstream.ErrMsgNotFound) {
				err = fmt.Errorf("the seconds of run %s expired while they were read; try again", run)
			}
		case <-s.closed:
			err = ErrLost
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (s *Store) savedTotals(ctx context.Context, run string) (*metrics.Totals, error) {
	totals := new(metrics.Totals)
	data, err := s.object(ctx, "totals/"+run)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return totals, nil
	} else if err != nil {
		return nil, err
	}
	var stored storedTotals
	err = json.Unmarshal(data, &stored)
	stored.into(&totals.Sum)
	totals.First, totals.Elapsed = stored.First, stored.Elapsed
	for _, w := range stored.Windows {
		totals.Track(w.Window, w.into(&metrics.Sum{Partial: w.Partial}))
	}
	return totals, err
}
