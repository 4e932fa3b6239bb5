package metrics

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// storedVersion is the first byte of a stored tally; canonical CBOR follows.
// Readers skip fields that they do not know, so a field may be added under a
// new number. The version changes only if an old one changes its meaning.
const storedVersion = 1

type storedTally struct {
	Series    []storedSeries            `cbor:"1,keyasint,omitempty"`
	Sessions  map[string]storedSessions `cbor:"2,keyasint,omitempty"`
	Outcomes  map[string]float64        `cbor:"3,keyasint,omitempty"`
	Behaviors map[string]storedBehavior `cbor:"4,keyasint,omitempty"`
	Measures  map[string]storedMeasure  `cbor:"5,keyasint,omitempty"`

	Invariants []storedInvariant `cbor:"6,keyasint,omitempty"`
	Paths      paths             `cbor:"7,keyasint,omitempty"`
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
	Apart       string                      `cbor:"13,keyasint,omitempty"`
	Route       string                      `cbor:"14,keyasint,omitempty"`
	Refused     int64                       `cbor:"15,keyasint,omitempty"`
	Waits       Waits                       `cbor:"16,keyasint,omitzero"`
}

type storedSessions struct {
	// Counters are in the order of Sessions.counters.
	Counters   []int64          `cbor:"1,keyasint,omitempty"`
	Wanted     float64          `cbor:"2,keyasint,omitempty"`
	Denied     float64          `cbor:"3,keyasint,omitempty"`
	StartDelay *storedHistogram `cbor:"4,keyasint,omitempty"`
	Failures   map[string]cause `cbor:"5,keyasint,omitempty"`
	Failing    float64          `cbor:"6,keyasint,omitempty"`
}

type storedHistogram struct {
	// Buckets are varints that alternate the distance from the previous bucket and a count.
	Buckets []byte        `cbor:"1,keyasint,omitempty"`
	Min     time.Duration `cbor:"2,keyasint,omitempty"`
	Max     time.Duration `cbor:"3,keyasint,omitempty"`
	SumHigh uint64        `cbor:"4,keyasint,omitempty"`
	SumLow  uint64        `cbor:"5,keyasint,omitempty"`
	Beyond  int64         `cbor:"6,keyasint,omitempty"`
}

// MarshalBinary returns the stored form of t, which is the same for tallies
// that hold the same.
func (t *Set) MarshalBinary() ([]byte, error) {
	mode, err := cbor.CoreDetEncOptions().EncMode()
	if err != nil {
		return nil, err
	}
	data, err := mode.Marshal(t.stored())
	return append([]byte{storedVersion}, data...), err
}

func (t *Set) stored() storedTally {
	stored := storedTally{
		Sessions: map[string]storedSessions{}, Outcomes: map[string]float64{},
		Behaviors: map[string]storedBehavior{}, Measures: map[string]storedMeasure{},
		Invariants: t.storedInvariants(), Paths: t.paths,
	}
	for _, key := range t.keys() {
		if s := t.series[key]; !s.empty() {
			stored.Series = append(stored.Series, s.stored(key))
		}
	}
	for population, s := range t.sessions {
		if !s.empty() {
			stored.Sessions[population] = s.stored()
		}
	}
	for name, total := range t.outcomes {
		if *total != 0 {
			stored.Outcomes[name] = *total
		}
	}
	for name, b := range t.behaviors {
		if !b.empty() {
			stored.Behaviors[name] = b.stored()
		}
	}
	for name, m := range t.measures {
		if m.count > 0 {
			stored.Measures[name] = m.stored()
		}
	}
	return stored
}

// UnmarshalBinary replaces t by a stored tally. After an error t is unchanged.
func (t *Set) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return errors.New("stored figures are empty")
	}
	if data[0] != storedVersion {
		return fmt.Errorf("stored figures are in format %d, and this simload reads format %d", data[0], storedVersion)
	}
	var loaded Set
	if err := loaded.load(data[1:]); err != nil {
		return fmt.Errorf("stored figures are damaged: %w", err)
	}
	*t = loaded
	return nil
}

func (t *Set) load(data []byte) error {
	// Whatever could be written must be readable, however large or oddly named.
	mode, err := cbor.DecOptions{
		MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
	if err != nil {
		return err
	}
	var stored storedTally
	err = mode.Unmarshal(data, &stored)
	for _, s := range stored.Series {
		err = errors.Join(err, t.Series(Key{Population: s.Population, Action: s.Action, Route: s.Route, Apart: s.Apart}).load(s))
	}
	for population, s := range stored.Sessions {
		err = errors.Join(err, t.Sessions(population).load(s))
	}
	for name, total := range stored.Outcomes {
		*t.Outcome(name) = total
	}
	for name, b := range stored.Behaviors {
		err = errors.Join(err, t.Behavior(name).load(b))
	}
	for name, m := range stored.Measures {
		err = errors.Join(err, t.Measure(name).load(m))
	}
	for _, i := range stored.Invariants {
		*t.Invariant(i.Key) = Invariant{i.Checked, i.Held, i.Violated, i.Kept}
	}
	t.paths = stored.Paths
	return err
}

func (s *Series) stored(key Key) storedSeries {
	stored := storedSeries{
		Population: key.Population, Action: key.Action, Route: key.Route, Apart: key.Apart,
		OK: s.OK, Failed: s.Failed, Interrupted: s.Interrupted, Skipped: s.Skipped, Unanswered: s.Unanswered,
		Latency: s.Latency.stored(), Service: s.Service.stored(), Lag: s.Lag.stored(),
		Errors: s.errors.stored(), Timings: map[string]*storedHistogram{},
		Refused: s.Refused, Waits: s.Waits,
	}
	for name, h := range s.timings {
		if h.count > 0 {
			stored.Timings[name] = h.stored()
		}
	}
	return stored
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
	return err
}

func (s *Sessions) stored() storedSessions {
	stored := storedSessions{
		Wanted: s.Wanted, Denied: s.Denied, Failing: s.Failing,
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
	}
	for i, n := range s.counters() {
		if i < len(stored.Counters) {
			*n = stored.Counters[i]
		}
	}
	return s.StartDelay.load(stored.StartDelay)
}

func (c causes) stored() map[string]cause {
	stored := make(map[string]cause, len(c))
	for kind, entry := range c {
		stored[kind] = *entry
	}
	return stored
}

func loadCauses(stored map[string]cause) causes {
	c := make(causes, len(stored))
	for kind, entry := range stored {
		c[kind] = &entry
	}
	return c
}

func (h *Histogram) stored() *storedHistogram {
	if h.count == 0 {
		return nil
	}
	stored := &storedHistogram{Min: h.min, Max: h.max, SumHigh: h.sumHigh, SumLow: h.sumLow, Beyond: h.beyond}
	stored.Buckets = pack(nil, h.buckets())
	return stored
}

func (h *Histogram) load(stored *storedHistogram) error {
	if stored == nil {
		return nil
	}
	*h = Histogram{min: stored.Min, max: stored.Max, sumHigh: stored.SumHigh, sumLow: stored.SumLow, beyond: stored.Beyond}
	for bucket, rest := uint64(0), stored.Buckets; len(rest) > 0; {
		step, n, size := uint64(rest[0]), uint64(rest[min(1, len(rest)-1)]), 2
		if step|n >= 0x80 || len(rest) < size {
			step, n, size = pair(rest)
		}
		if size == 0 || step >= bucketCount-bucket || n < 1 || n > uint64(math.MaxInt64-h.count) {
			return errors.New("a histogram has an impossible bucket")
		}
		bucket, rest, h.count = bucket+step, rest[size:], h.count+int64(n)
	}
	h.packed, h.backlog = [][]byte{stored.Buckets}, len(stored.Buckets)+sliceSize
	most, _ := bits.Mul64(uint64(h.count), uint64(h.max))
	if h.count == 0 || h.min < 0 || h.min > h.max || h.sumHigh > most {
		return errors.New("a histogram's totals do not fit its buckets")
	}
	return nil
}
