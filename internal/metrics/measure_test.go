package metrics

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMeasuresKeepAnyFiniteNumberThroughMergingAndStoring(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		edges := rapid.SampledFrom([]float64{0, math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64})
		values := rapid.SliceOfN(rapid.OneOf(rapid.Float64(), edges), 1, 40).Draw(t, "values")
		var live, total, back Set
		sum := new(big.Rat)
		for i, v := range values {
			live.Measure("m").Record(v)
			sum.Add(sum, new(big.Rat).SetFloat64(v))
			if i%7 == 0 {
				total.Merge(live.Take())
			}
		}
		total.Merge(live.Take())
		data, err := total.MarshalBinary()
		if err == nil {
			err = back.UnmarshalBinary(data)
		}
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(values)
		f, n := back.Measure("m").figures(), len(values)
		mean, _ := sum.Quo(sum, big.NewRat(int64(n), 1)).Float64()
		if f.Count != int64(n) || *f.Min != values[0] || *f.Max != values[n-1] || *f.Mean != mean {
			t.Fatalf("count %d, min %v, max %v, mean %v; the mean is %v", f.Count, *f.Min, *f.Max, *f.Mean, mean)
		}
		if median := values[(n-1)/2]; math.Abs(*f.P50-median) > math.Abs(median)*0.001 {
			t.Fatalf("p50 is %v, want %v", *f.P50, median)
		}
		if all := []float64{*f.Min, *f.P50, *f.P90, *f.P95, *f.P99, *f.P999, *f.Max}; !slices.IsSorted(all) {
			t.Fatalf("out of order: %v", all)
		}
	})
}

func TestMeasuresKeepTypicalValuesExact(t *testing.T) {
	var m Measure
	for _, v := range []float64{-7, 0.1, 0.1, 2500, math.NaN(), math.Inf(1)} {
		m.Record(v)
	}
	if f := m.figures(); f.Count != 4 || *f.P50 != 0.1 || *f.P99 != 2500 {
		t.Errorf("count %d, p50 %v, p99 %v", f.Count, *f.P50, *f.P99)
	}
}

func BenchmarkMeasure(b *testing.B) {
	b.ReportAllocs()
	var m Measure
	for i := 0; b.Loop(); i++ {
		m.Record(float64(i%5000) / 7)
	}
}
