package traffic

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// until advances past the arrivals due by t, and returns their times.
func until(a *Arrivals, t time.Duration) (times []time.Duration) {
	for _, due := a.Peek(); due <= t && due != Never; _, due = a.Peek() {
		times = append(times, due)
		a.MoveTo(a.next + 1)
	}
	return times
}

func TestSteadyRatesAreExact(t *testing.T) {
	for _, tc := range []struct {
		rate       float64
		end, apart time.Duration
		count      int
	}{
		{0.4, 100 * second, 2500 * time.Millisecond, 40},
		{10.0 / 300, 300 * second, 30 * second, 10},
		{50, 2 * second, 20 * time.Millisecond, 100},
		{0.1, 5 * second, 10 * second, 1},
		{0, Never, 0, 0},
		{1e-300, Never, 0, 0},
	} {
		times := until(NewArrivals(Constant(tc.rate), tc.end), Never)
		if total := TotalArrivals(Constant(tc.rate), tc.end); len(times) != tc.count || total != int64(tc.count) {
			t.Errorf("%v/s for %v: %d arrivals, Total %d, want %d", tc.rate, tc.end, len(times), total, tc.count)
		}
		for k, at := range times {
			if want := time.Duration(k)*tc.apart + tc.apart/2; at != want {
				t.Errorf("%v/s: arrival %d at %v, want %v", tc.rate, k, at, want)
			}
		}
	}
}

func TestTotalsMatchWholeNumberArithmetic(t *testing.T) {
	for hundredths := range int64(300) {
		for s := range int64(200) {
			got := TotalArrivals(Constant(float64(hundredths)/100), time.Duration(s)*second)
			if want := (hundredths*s + 50) / 100; got != want {
				t.Fatalf("%d hundredths a second for %d s: %d, want %d", hundredths, s, got, want)
			}
		}
	}
	if total := TotalArrivals(Constant(1e300), Never); total != maxArrivals {
		t.Errorf("a huge rate gives %d", total)
	}
}

func TestReapplyingChangesNothing(t *testing.T) {
	ramp := func() *Curve { return NewCurve([]Point{{0, 0}, {10 * second, 4}}) }
	a := NewArrivals(ramp(), 10*second)
	var times []time.Duration
	for now := time.Duration(0); now <= 11*second; now += 100 * time.Millisecond {
		a.Change(now, ramp(), 10*second)
		times = append(times, until(a, now)...)
		if now == 5*second && len(times) != 5 {
			t.Errorf("%d arrivals in the first half, want 5", len(times))
		}
	}
	if want := until(NewArrivals(ramp(), Never), Never); len(times) != 20 || !slices.Equal(times, want) {
		t.Errorf("got %v, want the 20 of %v", times, want)
	}
}

func TestChangeKeepsTheIntegralAndWhatIsOverdue(t *testing.T) {
	const ms = time.Millisecond
	a := NewArrivals(Constant(1), Never)
	a.Change(2250*ms, Constant(10), 2500*ms) // nothing has been taken yet
	a.Change(9*second, Constant(1), 10*second)
	want := []time.Duration{500 * ms, 1500 * ms, 2275 * ms, 2375 * ms, 2475 * ms, 9750 * ms}
	if got := until(a, Never); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestArrivalIsNotDelayedAcrossAZeroRate(t *testing.T) {
	c := NewCurve([]Point{{0, 0.7}, {45 * second, 0.7}, {45 * second, 0}, {time.Hour, 0}, {2 * time.Hour, 1}})
	if n := len(until(NewArrivals(c, Never), 45*second)); n != 32 {
		t.Errorf("%d arrivals before the lull, want 32", n)
	}
}

func TestArrivalsFollowTheIntegral(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := anyCurve(t, 10*second)
		end := time.Duration(rapid.Int64Range(0, 80).Draw(t, "end")) * second
		times := until(NewArrivals(c, end), Never)
		if n := int64(len(times)); n != TotalArrivals(c, end) || math.Abs(float64(n)-c.Integral(end)) > 0.5+1e-6 {
			t.Fatalf("%d arrivals, Total %d, integral %v", n, TotalArrivals(c, end), c.Integral(end))
		}
		for k, at := range times {
			if math.Abs(c.Integral(at)-float64(k)-0.5) > 1e-6 {
				t.Fatalf("arrival %d is due when the integral is %v", k, c.Integral(at))
			}
		}
		to := time.Duration(rapid.Int64Range(0, 160).Draw(t, "skip")) * second / 2
		before, _ := slices.BinarySearch(times, to)
		a := NewArrivals(c, end)
		if n := skipTo(a, to); n != int64(before) || !slices.Equal(until(a, Never), times[before:]) {
			t.Fatalf("%v has %d before it, want %d", to, n, before)
		}
	})
}

// skipTo passes over the arrivals before a time, as an engine does after a gap.
func skipTo(a *Arrivals, t time.Duration) (skipped int64) {
	skipped = a.CountBefore(t)
	a.MoveTo(skipped)
	return skipped
}

func TestCountBeforeDoesNotIterate(t *testing.T) {
	if n := NewArrivals(Constant(1e6), Never).CountBefore(1000 * time.Hour); n != 3600e9 {
		t.Errorf("skipped %d", n)
	}
}

func BenchmarkAdvance(b *testing.B) {
	a := NewArrivals(NewCurve([]Point{{0, 0}, {time.Hour, 1e7}}), Never)
	for b.Loop() {
		a.MoveTo(a.next + 1)
	}
}
