package metrics

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"pgregory.net/rapid"
)

func repeat(h *Histogram, n int, d time.Duration) {
	for range n {
		h.Record(d)
	}
}

// wantAbout allows for the three significant digits of a bucket.
func wantAbout(t *testing.T, name string, got *float64, want float64) {
	t.Helper()
	if *got < want || *got > want*1.001 {
		t.Errorf("%s is %v ms, want %v", name, *got, want)
	}
}

func TestBucketsAreHdrHistograms(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h Histogram
		oracle := hdrhistogram.New(1, int64(MaxTrackable), 3)
		for _, v := range rapid.SliceOf(rapid.Int64Range(0, int64(MaxTrackable))).Draw(t, "samples") {
			h.Record(time.Duration(v))
			if err := oracle.RecordValue(v); err != nil {
				t.Fatal(err)
			}
		}
		counts := make([]int64, bucketCount)
		for bucket, n := range h.buckets() {
			counts[bucket] = n
			if bucketOf(lowerBound(bucket)) != bucket {
				t.Fatalf("bucket %d does not hold its own lowest value", bucket)
			}
		}
		if !slices.Equal(counts, oracle.Export().Counts) {
			t.Fatal("the counts differ from the library's")
		}
	})
}

func TestFiguresAreNullOrInOrder(t *testing.T) {
	if d := new(Histogram).Distribution(); d != (Distribution{}) {
		t.Errorf("no samples give %+v", d)
	}
	rapid.Check(t, func(t *rapid.T) {
		var h Histogram
		for _, v := range rapid.SliceOfN(rapid.Int64(), 1, 8).Draw(t, "samples") {
			h.Record(time.Duration(v))
		}
		d := h.Distribution()
		figures := []float64{0, *d.Min, *d.P50, *d.P90, *d.P95, *d.P99, *d.P999, *d.Max}
		if !slices.IsSorted(figures) || *d.Mean < *d.Min || *d.Mean > *d.Max {
			t.Fatalf("out of order: %v, mean %v", figures, *d.Mean)
		}
	})
}

func TestLateSlowSamplesShowInPercentiles(t *testing.T) {
	var h Histogram
	repeat(&h, 1_000_000, time.Millisecond)
	repeat(&h, 100_000, time.Second)
	d := h.Distribution()
	wantAbout(t, "p90", d.P90, 1)
	wantAbout(t, "p95", d.P95, 1000)
	if h.Count() != 1_100_000 || *d.Mean != 91.818 {
		t.Errorf("count %d, mean %v", h.Count(), *d.Mean)
	}
}

func TestAnOverflowingSampleKeepsItsTrueSize(t *testing.T) {
	var h Histogram
	h.Record(0)
	h.Record(10 * MaxTrackable)
	d := h.Distribution()
	if h.Count() != 2 || h.overflow != 1 || h.Max() != 10*MaxTrackable || h.mean() != 5*MaxTrackable || *d.P99 != *d.Max {
		t.Errorf("count %d, overflow %d, max %v, mean %v, p99 %v", h.Count(), h.overflow, h.Max(), h.mean(), *d.P99)
	}
}

func TestAgentsMergeByCountNotByAverage(t *testing.T) {
	var fast, slow Histogram
	repeat(&fast, 9990, time.Millisecond)
	repeat(&slow, 10, time.Second)
	slow.Merge(&fast)
	d := slow.Distribution()
	wantAbout(t, "min", d.Min, 1)
	wantAbout(t, "p99", d.P99, 1)
	wantAbout(t, "max", d.Max, 1000)
}

func TestPacedIsTheExpectedIntervalRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		interval := time.Duration(rapid.Int64Range(1, int64(MaxTrackable)).Draw(t, "interval"))
		d := time.Duration(rapid.Int64Range(0, 5000*int64(interval)).Draw(t, "latency"))
		var got, want Histogram
		got.RecordPaced(d, interval)
		want.Record(d)
		for missed := d - interval; missed >= interval; missed -= interval {
			want.Record(missed)
		}
		if !reflect.DeepEqual(got.stored(), want.stored()) {
			t.Fatalf("got %v, want %v", got.stored(), want.stored())
		}
	})
	var h Histogram
	h.RecordPaced(time.Hour, time.Nanosecond)
	if h.Count() != int64(time.Hour) || h.mean() != 30*time.Minute {
		t.Errorf("an hour at a pace of 1 ns has %d samples, with a mean of %v", h.Count(), h.mean())
	}
}

func BenchmarkRecord(b *testing.B) {
	var h Histogram
	for i := 0; b.Loop(); i++ {
		h.Record(time.Duration(i*7919%1e7) + time.Millisecond)
	}
}
