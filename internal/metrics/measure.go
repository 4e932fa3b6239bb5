package metrics

import (
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
)

const (
	// Four significant digits keep a percentile within 0.05%, and leave typical values, such as 0.1 and 2500, exact.
	measureDigits = 4
	// Every float64 is a whole multiple of 2^-sumScale, so a big.Int in that unit holds a sum exactly.
	mantissaBits = 53
	sumScale     = 1073 + mantissaBits
)

// Measure is a histogram of the values of a user-defined measure, of any size and sign, with their exact count, sum,
// minimum and maximum. The zero Measure is empty and ready to use. Do not record to a Measure after copying it.
type Measure struct {
	count    int64
	min, max float64
	// buckets counts by rounded value, so there are at most 9,000 for each power of ten.
	buckets map[float64]int64
	// sum is in units of 2^-sumScale, so it neither overflows nor depends on the order of merging. term is scratch space.
	sum, term big.Int
}

// Record adds one sample. Infinity and not-a-number are left out.
func (m *Measure) Record(v float64) {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return
	}
	if v == 0 {
		v = 0 // not -0
	}
	m.extendRange(v, v)
	m.add(roundToDigits(v, measureDigits), 1)
	fraction, exponent := math.Frexp(v)
	m.term.SetInt64(int64(fraction * (1 << mantissaBits)))
	m.sum.Add(&m.sum, m.term.Lsh(&m.term, uint(exponent-mantissaBits+sumScale)))
}

// roundToDigits rounds v to n significant decimal digits, unless that would overflow.
func roundToDigits(v float64, n int) float64 {
	var text [32]byte
	rounded, err := strconv.ParseFloat(string(strconv.AppendFloat(text[:0], v, 'e', n-1, 64)), 64)
	if err != nil {
		return v
	}
	return rounded
}

func (m *Measure) extendRange(low, high float64) {
	if m.count == 0 {
		m.min, m.max = low, high
	}
	m.min, m.max = min(m.min, low), max(m.max, high)
}

func (m *Measure) add(bucket float64, n int64) {
	if m.buckets == nil {
		m.buckets = map[float64]int64{}
	}
	m.buckets[bucket] += n
	m.count += n
}

func (m *Measure) merge(other *Measure) {
	m.extendRange(other.min, other.max)
	m.sum.Add(&m.sum, &other.sum)
	for bucket, n := range other.buckets {
		m.add(bucket, n)
	}
}

func (m *Measure) isEmpty() bool { return m.count == 0 }

func (m *Measure) reset() {
	m.count, m.min, m.max = 0, 0, 0
	m.sum.SetInt64(0)
	clear(m.buckets)
}

func (m *Measure) mean() float64 {
	mean, _ := new(big.Rat).SetFrac(&m.sum, new(big.Int).Lsh(big.NewInt(m.count), sumScale)).Float64()
	return mean
}

// MeasureFigures describe a measure, in its own unit.
type MeasureFigures struct {
	Count int64 `json:"count"`
	Distribution
}

func (m *Measure) figures() MeasureFigures {
	if m.count == 0 {
		return MeasureFigures{}
	}
	buckets := slices.Sorted(maps.Keys(m.buckets))
	upTo, seen := make([]int64, len(buckets)), int64(0)
	for i, bucket := range buckets {
		seen += m.buckets[bucket]
		upTo[i] = seen
	}
	// This uses HdrHistogram's rank, so that a measure's p95 is defined like a latency's.
	at := func(percentile float64) *float64 {
		i, _ := slices.BinarySearch(upTo, rank(percentile, m.count))
		return new(min(max(buckets[i], m.min), m.max))
	}
	return MeasureFigures{m.count, Distribution{
		Min: new(m.min), Mean: new(m.mean()), Max: new(m.max),
		P50: at(50), P90: at(90), P95: at(95), P99: at(99), P999: at(99.9),
	}}
}

type storedMeasure struct {
	Buckets map[float64]int64 `cbor:"1,keyasint"`
	Min     float64           `cbor:"2,keyasint"`
	Max     float64           `cbor:"3,keyasint"`
	Sum     *big.Int          `cbor:"4,keyasint"`
}

func (m *Measure) stored() storedMeasure {
	return storedMeasure{Buckets: m.buckets, Min: m.min, Max: m.max, Sum: &m.sum}
}

func (m *Measure) load(stored storedMeasure) error {
	*m = Measure{min: stored.Min, max: stored.Max}
	for bucket, n := range stored.Buckets {
		if finite(bucket) == nil || n < 1 || n > math.MaxInt64-m.count {
			return errors.New("a measure has an impossible bucket")
		}
		m.add(bucket, n)
	}
	if m.count > 0 && stored.Sum != nil && finite(m.min) != nil && finite(m.max) != nil {
		m.sum.Set(stored.Sum)
		if mean := m.mean(); m.min <= mean && mean <= m.max {
			return nil
		}
	}
	return errors.New("a measure's totals do not fit its buckets")
}
