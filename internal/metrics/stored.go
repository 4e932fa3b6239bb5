package metrics

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/simload/simload/internal/metrics/exemplar"
)

// storedVersion is the first byte of a stored Set; canonical CBOR follows. Readers skip unknown fields, so a field may
// be added under a new number. The version changes only if an existing field changes its meaning.
const storedVersion = 1

type storedSet struct {
	Series    []storedSeries            `cbor:"1,keyasint,omitempty"`
	Sessions  map[string]storedSessions `cbor:"2,keyasint,omitempty"`
	Outcomes  map[string]float64        `cbor:"3,keyasint,omitempty"`
	Behaviors map[string]storedBehavior `cbor:"4,keyasint,omitempty"`
	Measures  map[string]storedMeasure  `cbor:"5,keyasint,omitempty"`

	Invariants []storedInvariant `cbor:"6,keyasint,omitempty"`
	Paths      paths             `cbor:"7,keyasint,omitempty"`
	// Exemplars are those of the Sample that the set is in.
	Exemplars []exemplar.Exemplar `cbor:"8,keyasint,omitempty"`

	Queues map[string]storedQueue `cbor:"9,keyasint,omitempty"`
}

type storedSeries struct {
	Population  string                      `cbor:"1,keyasint,omitempty"`
	Action      string                      `cbor:"2,keyasint,omitempty"`
	OK          int64                       `cbor:"3,keyasint,omitempty"`
	Failed      int64                       `cbor:"4,keyasint,omitempty"`
	Interrupted int64                       `cbor:"5,keyasint,omitempty"`
	Skipped     int64                       `cbor:"6,keyasint,omitempty"`
	Unanswered  int64                       `cbor:"7,keyasint,omitempty"`
	Latency     *storedHistogram            `cbor:"8,keyasint,omitempty"`
	Service     *storedHistogram            `cbor:"9,keyasint,omitempty"`
	Lag         *storedHistogram            `cbor:"10,keyasint,omitempty"`
	Errors      map[string]cause            `cbor:"11,keyasint,omitempty"`
	Timings     map[string]*storedHistogram `cbor:"12,keyasint,omitempty"`
	Auxiliary   string                      `cbor:"13,keyasint,omitempty"`
	Route       string                      `cbor:"14,keyasint,omitempty"`
	Refused     int64                       `cbor:"15,keyasint,omitempty"`
	Waits       Waits                       `cbor:"16,keyasint,omitzero"`
	Counters    map[string]int64            `cbor:"17,keyasint,omitempty"`
}

type storedSessions struct {
	// Counters are in the order of Sessions.counters.
	Counters   []int64          `cbor:"1,keyasint,omitempty"`
	Wanted     float64          `cbor:"2,keyasint,omitempty"`
	Denied     float64          `cbor:"3,keyasint,omitempty"`
	StartDelay *storedHistogram `cbor:"4,keyasint,omitempty"`
	Failures   map[string]cause `cbor:"5,keyasint,omitempty"`
	Failing    float64          `cbor:"6,keyasint,omitempty"`
	Open       OpenLoad         `cbor:"7,keyasint,omitzero"`
}

type storedHistogram struct {
	// Buckets has two varints for each bucket: its distance from the previous bucket, and its count.
	Buckets  []byte        `cbor:"1,keyasint,omitempty"`
	Min      time.Duration `cbor:"2,keyasint,omitempty"`
	Max      time.Duration `cbor:"3,keyasint,omitempty"`
	SumHigh  uint64        `cbor:"4,keyasint,omitempty"`
	SumLow   uint64        `cbor:"5,keyasint,omitempty"`
	Overflow int64         `cbor:"6,keyasint,omitempty"`
}

// The options are constant and valid, so these cannot fail. Any set that can be written must be readable, whatever its
// size and even if its names are not valid UTF-8.
var (
	encoding, _ = cbor.CoreDetEncOptions().EncMode()
	decoding, _ = cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
)

// MarshalBinary returns the stored form, which is identical for equal sets.
func (set *Set) MarshalBinary() ([]byte, error) { return set.marshalWith(nil) }

func (set *Set) marshalWith(exemplars []exemplar.Exemplar) ([]byte, error) {
	stored := set.stored()
	stored.Exemplars = exemplars
	data, err := encoding.Marshal(stored)
	return append([]byte{storedVersion}, data...), err
}

func (set *Set) stored() storedSet {
	stored := storedSet{
		Sessions: storedEntries(set.sessions), Behaviors: storedEntries(set.behaviors), Measures: storedEntries(set.measures),
		Outcomes: map[string]float64{}, Invariants: set.storedInvariants(), Paths: set.paths,
		Queues: storedEntries(set.queues),
	}
	for _, key := range set.keys() {
		if s := set.series[key]; !s.isEmpty() {
			stored.Series = append(stored.Series, s.stored(key))
		}
	}
	for name, total := range set.outcomes {
		if *total != 0 {
			stored.Outcomes[name] = *total
		}
	}
	return stored
}

type storable[S any] interface {
	isEmpty() bool
	stored() S
}

func storedEntries[V storable[S], S any](entries map[string]V) map[string]S {
	stored := map[string]S{}
	for name, v := range entries {
		if !v.isEmpty() {
			stored[name] = v.stored()
		}
	}
	return stored
}

// UnmarshalBinary replaces the set by a stored one. After an error the set is unchanged.
func (set *Set) UnmarshalBinary(data []byte) error {
	_, err := set.unmarshalWith(data)
	return err
}

func (set *Set) unmarshalWith(data []byte) ([]exemplar.Exemplar, error) {
	if len(data) == 0 {
		return nil, errors.New("stored figures are empty")
	}
	if data[0] != storedVersion {
		return nil, fmt.Errorf("stored figures are in format %d, and this simload reads format %d", data[0], storedVersion)
	}
	var stored storedSet
	var loaded Set
	err := decoding.Unmarshal(data[1:], &stored)
	if err = errors.Join(err, loaded.load(&stored)); err != nil {
		return nil, fmt.Errorf("stored figures are damaged: %w", err)
	}
	*set = loaded
	return stored.Exemplars, nil
}

func (set *Set) load(stored *storedSet) (err error) {
	for _, s := range stored.Series {
		key := Key{Population: s.Population, Action: s.Action, Route: s.Route, Auxiliary: s.Auxiliary}
		err = errors.Join(err, set.Series(key).load(s))
	}
	for population, s := range stored.Sessions {
		err = errors.Join(err, set.Sessions(population).load(s))
	}
	for name, total := range stored.Outcomes {
		*set.Outcome(name) = total
	}
	for name, b := range stored.Behaviors {
		err = errors.Join(err, set.Behavior(name).load(b))
	}
	for name, m := range stored.Measures {
		err = errors.Join(err, set.Measure(name).load(m))
	}
	for name, q := range stored.Queues {
		err = errors.Join(err, set.Queue(name).load(q))
	}
	for _, i := range stored.Invariants {
		*set.Invariant(i.Key) = Invariant{i.Checked, i.Held, i.Violated, i.Violations}
	}
	set.paths = stored.Paths
	return err
}

func (s *Series) stored(key Key) storedSeries {
	return storedSeries{
		Population: key.Population, Action: key.Action, Route: key.Route, Auxiliary: key.Auxiliary,
		OK: s.OK, Failed: s.Failed, Interrupted: s.Interrupted, Skipped: s.Skipped, Unanswered: s.Unanswered,
		Latency: s.Latency.stored(), Service: s.Service.stored(), Lag: s.Lag.stored(),
		Errors: s.errors.stored(), Timings: storedEntries(s.timings), Refused: s.Refused, Waits: s.Waits,
		Counters: mapValues(s.counters, func(n *int64) int64 { return *n }),
	}
}

func (s *Series) load(stored storedSeries) error {
	*s = Series{
		OK: stored.OK, Failed: stored.Failed, Interrupted: stored.Interrupted,
		Skipped: stored.Skipped, Unanswered: stored.Unanswered, errors: loadCauses(stored.Errors),
		Refused: stored.Refused, Waits: stored.Waits,
	}
	err := errors.Join(s.Latency.load(stored.Latency), s.Service.load(stored.Service), s.Lag.load(stored.Lag))
	for name, h := range stored.Timings {
		err = errors.Join(err, s.Timing(name).load(h))
	}
	for name, n := range stored.Counters {
		*s.Counter(name) = n
	}
	return err
}

func (s *Sessions) stored() storedSessions {
	stored := storedSessions{
		Wanted: s.Wanted, Denied: s.Denied, Failing: s.Failing, Open: s.Open,
		StartDelay: s.StartDelay.stored(), Failures: s.failures.stored(),
	}
	for _, n := range s.counters() {
		stored.Counters = append(stored.Counters, *n)
	}
	return stored
}

func (s *Sessions) load(stored storedSessions) error {
	*s = Sessions{
		Wanted: stored.Wanted, Denied: stored.Denied, Failing: stored.Failing, failures: loadCauses(stored.Failures),
		Open: stored.Open,
	}
	counters := s.counters()
	for i := range min(len(counters), len(stored.Counters)) {
		*counters[i] = stored.Counters[i]
	}
	return s.StartDelay.load(stored.StartDelay)
}

func (h *Histogram) isEmpty() bool { return h.count == 0 }

func (h *Histogram) stored() *storedHistogram {
	if h.count == 0 {
		return nil
	}
	stored := &storedHistogram{Min: h.min, Max: h.max, SumHigh: h.sumHigh, SumLow: h.sumLow, Overflow: h.overflow}
	stored.Buckets = pack(nil, h.buckets())
	return stored
}

func (h *Histogram) load(stored *storedHistogram) error {
	if stored == nil {
		return nil
	}
	*h = Histogram{min: stored.Min, max: stored.Max, overflow: stored.Overflow}
	h.sumHigh, h.sumLow = stored.SumHigh, stored.SumLow
	for bucket, rest := uint64(0), stored.Buckets; len(rest) > 0; {
		step, n, size := uint64(rest[0]), uint64(rest[min(1, len(rest)-1)]), 2
		if step|n >= 0x80 || len(rest) < size { // not two one-byte varints
			step, n, size = readPair(rest)
		}
		if size == 0 || step >= bucketCount-bucket || n < 1 || n > uint64(math.MaxInt64-h.count) {
			return errors.New("a histogram has an impossible bucket")
		}
		bucket, rest, h.count = bucket+step, rest[size:], h.count+int64(n)
	}
	h.packed, h.packedBytes = [][]byte{stored.Buckets}, len(stored.Buckets)+sliceHeaderBytes
	maxSumHigh, _ := bits.Mul64(uint64(h.count), uint64(h.max))
	if h.count == 0 || h.min < 0 || h.min > h.max || h.sumHigh > maxSumHigh {
		return errors.New("a histogram's totals do not fit its buckets")
	}
	return nil
}
