package traffic

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/base/tz"
)

func chicago(t interface{ Fatal(...any) }) *time.Location {
	zone, err := tz.Load("America/Chicago")
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

// clockFace is a curve whose value is the number of hours into it.
func clockFace(length time.Duration) *Curve {
	return NewCurve([]Point{{0, 0}, {length, length.Hours()}})
}

func TestAZonedCurveReadsTheWallClock(t *testing.T) {
	zone := chicago(t)
	start := time.Date(2026, 1, 7, 13, 20, 0, 0, zone)
	daily, weekly := clockFace(day).Repeat(zone).StartingAt(start), clockFace(week).Repeat(zone).StartingAt(start)
	for at := time.Duration(0); at < 40*365*day; at += 7*time.Hour + 11*time.Minute {
		wall := start.Add(at)
		hours := float64(wall.Hour()) + float64(wall.Minute())/60
		if got := daily.At(at); math.Abs(got-hours) > 1e-9 {
			t.Fatalf("daily at %v: %v", wall, got)
		}
		if got := weekly.At(at); math.Abs(got-hours-24*float64((wall.Weekday()+6)%7)) > 1e-9 {
			t.Fatalf("weekly at %v: %v", wall, got)
		}
	}
}

func TestArrivalsAcrossDaylightSaving(t *testing.T) {
	zone := chicago(t)
	// One a second from 01:00 to 03:00.
	night := NewCurve([]Point{{time.Hour, 1}, {3 * time.Hour, 1}, {3 * time.Hour, 0}, {day, 0}}).Repeat(zone)
	for date, hours := range map[string]int{"2026-03-07": 2, "2026-03-08": 1, "2026-11-01": 3} {
		start, _ := time.ParseInLocation(time.DateOnly, date, zone)
		times := until(NewArrivals(night.StartingAt(start), 20*time.Hour), Never)
		if len(times) != hours*3600 {
			t.Errorf("%s: %d arrivals, want %d", date, len(times), hours*3600)
		}
		for k, at := range times {
			if want := time.Hour + time.Duration(k)*second + second/2; at != want {
				t.Fatalf("%s: arrival %d at %v, want %v", date, k, at, want)
			}
		}
		if c := night.StartingAt(start); c.NextLevelChange(time.Hour) != time.Duration(1+hours)*time.Hour ||
			c.Peak(time.Minute) != 0 || c.Peak(5*time.Hour) != 1 {
			t.Errorf("%s: falls at %v, peak %v", date, c.NextLevelChange(time.Hour), c.Peak(5*time.Hour))
		}
	}
}

func TestArrivalsEqualTheIntegralHoweverSpaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := []Point{{}}
		for range rapid.IntRange(1, 6).Draw(t, "points") {
			points = append(points, Point{time.Duration(rapid.IntRange(0, 60).Draw(t, "at")) * second,
				float64(rapid.IntRange(0, 40).Draw(t, "rate")) / 4})
		}
		c := NewCurve(append(points, Point{At: time.Minute}))
		switch rapid.IntRange(0, 2).Draw(t, "kind") {
		case 1:
			c = c.Repeat(nil)
		case 2: // up to 200 s before the clocks go back
			c = c.Repeat(chicago(t)).
				StartingAt(time.Date(2026, 11, 1, 7, 0, -rapid.IntRange(0, 200).Draw(t, "lead"), 0, time.UTC))
		}
		end := time.Duration(rapid.IntRange(1, 300).Draw(t, "end")) * second
		area := 0.0 // the midpoint rule is exact between whole seconds
		for at := second / 2; at < end; at += second {
			area += c.At(at)
		}
		poisson, seed := rapid.Bool().Draw(t, "poisson"), rapid.Uint64().Draw(t, "seed")
		times := until(spaced(c, end, poisson, seed), Never)
		if math.Abs(float64(len(times))-area) > 0.5+1e-6 || int64(len(times)) != TotalArrivals(c, end) ||
			!slices.IsSorted(times) {
			t.Fatalf("%d arrivals for an integral of %v, sorted: %v", len(times), area, slices.IsSorted(times))
		}
		for k, at := range times {
			if at > end || c.At(at-1)+c.At(at)+c.At(at+1) == 0 || !poisson && math.Abs(c.Integral(at)-float64(k)-0.5) > 1e-6 {
				t.Fatalf("arrival %d at %v, where the rate is %v and the integral %v", k, at, c.At(at), c.Integral(at))
			}
		}
		// Neither skipping nor an apply that changes nothing moves an arrival.
		a, cut := spaced(c, end, poisson, seed), time.Duration(rapid.Int64Range(0, int64(end)).Draw(t, "cut"))
		skipped := skipTo(a, cut)
		a.SetSpacing(poisson, seed)
		a.Change(cut, c, end)
		if before, _ := slices.BinarySearch(times, cut); int64(before) != skipped ||
			!slices.Equal(until(a, Never), times[before:]) {
			t.Fatalf("skipped %d of %d, or the rest moved", skipped, before)
		}
	})
}

func spaced(c *Curve, end time.Duration, poisson bool, seed uint64) *Arrivals {
	a := NewArrivals(Constant(0), end)
	a.SetSpacing(poisson, seed)
	a.Change(0, c, end)
	return a
}

func TestPoissonGapsAreExponentialAndCountsVary(t *testing.T) {
	for _, end := range []time.Duration{1000 * second, Never} {
		times := until(spaced(Constant(100), end, true, 7), 1000*second)
		long, counts := 0.0, make([]float64, 1001)
		for k, at := range times[1:] {
			if counts[at/second]++; at-times[k] > 10*time.Millisecond {
				long++
			}
		}
		variance := 0.0
		for _, n := range counts[:1000] {
			variance += (n - 100) * (n - 100) / 1000
		}
		if share := long / float64(len(times)); math.Abs(share-1/math.E) > 0.006 || math.Abs(variance-100) > 15 {
			t.Errorf("end %v: %v of gaps are above the mean, want 1/e; variance %v, want 100", end, share, variance)
		}
	}
}

func TestPoissonAcrossAChange(t *testing.T) {
	for seed := range uint64(30) {
		for rate, want := range map[float64]int{200: 3000, 0: 0} {
			a := spaced(Constant(100), 100*second, true, seed)
			before := len(until(a, 10*second))
			a.Change(10*second, Constant(rate), 20*second)
			if after := len(until(a, Never)); rate == 0 && after != 0 || rate > 0 && before+after != want {
				t.Errorf("seed %d, to %v/s: %d then %d arrivals", seed, rate, before, after)
			}
		}
		a := spaced(Constant(100), 100*second, true, seed)
		until(a, 10*second)
		a.SetSpacing(false, seed)
		a.Change(10*second, Constant(100), 20*second)
		if times := until(a, Never); len(times) != 1000 || times[0] != 10005*time.Millisecond {
			t.Errorf("seed %d, to even: %d arrivals from %v", seed, len(times), times[0])
		}
	}
}

func BenchmarkPoisson(b *testing.B) {
	a := spaced(Constant(1000), Never, true, 1)
	for b.Loop() {
		a.MoveTo(a.next + 1)
	}
}
