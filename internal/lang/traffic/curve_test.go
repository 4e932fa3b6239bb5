package traffic

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geo"
	"pgregory.net/rapid"
)

const second = time.Second

// anyCurve has jumps, flats and stretches at 0, with steps of up to longest.
func anyCurve(t *rapid.T, longest time.Duration) *Curve {
	var points []Point
	var at time.Duration
	for range rapid.IntRange(1, 8).Draw(t, "points") {
		at += time.Duration(rapid.Int64Range(0, 20).Draw(t, "step")) * longest / 20
		points = append(points, Point{at, float64(rapid.IntRange(0, 60).Draw(t, "tenths")) / 10})
	}
	return NewCurve(points)
}

func TestCurveLookups(t *testing.T) {
	c := NewCurve([]Point{{0, 0}, {10 * second, 10}, {10 * second, 4}, {20 * second, 4}})
	for _, tc := range []struct {
		at                    time.Duration
		value, integral, peak float64
	}{
		{0, 0, 0, 0}, {5 * second, 5, 12.5, 5}, {10 * second, 4, 50, 10},
		{20 * second, 4, 90, 10}, {20*second + 1, 0, 90, 10}, {Never, 0, 90, 10},
	} {
		got := [3]float64{c.At(tc.at), c.Integral(tc.at), c.Peak(tc.at)}
		if want := [3]float64{tc.value, tc.integral, tc.peak}; got != want {
			t.Errorf("at %v: value, integral and peak are %v, want %v", tc.at, got, want)
		}
	}
	if end, ok := c.Scale(2).End(); end != 20*second || !ok || c.Scale(2).Integral(end) != 180 {
		t.Errorf("doubled, it ends at %v with integral %v", end, c.Scale(2).Integral(end))
	}
	if _, ok := Constant(1).Scale(2).End(); ok {
		t.Error("a scaled constant has an end")
	}
	if peak := NewCurve([]Point{{0, 100}, {0, 5}, {second, 5}}).Peak(Never); peak != 5 {
		t.Errorf("a value that was jumped from at the start gives peak %v", peak)
	}
}

func TestLevelRoundsHalvesUp(t *testing.T) {
	c := NewCurve([]Point{{0, 0}, {4 * second, 4}})
	if at := c.NextLevelChange(0); at != second/2 || c.Level(at) != 1 {
		t.Errorf("the first client comes at %v", at)
	}
	if at := Constant(3).NextLevelChange(0); at != Never {
		t.Errorf("a constant changes at %v", at)
	}
}

func TestNextLevelAgreesWithLookingAtEveryInstant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := anyCurve(t, 20)
		end, _ := c.End()
		want := Never
		for at := end + 2; at >= 0; at-- {
			if c.Level(at+1) != c.Level(at) {
				want = at + 1
			}
			if got := c.NextLevelChange(at); got != want {
				t.Fatalf("NextLevelChange(%d) = %d, want %d, on %v", at, got, want, c.Points())
			}
		}
	})
}

func TestRampStepsOneAtATime(t *testing.T) {
	for _, r := range []Ramp{{50, 400, second, 10}, {9, 2, second, 3}} {
		at, level := time.Duration(0), r.From
		for k := 0; level != r.To; k++ {
			at = r.NextLevelChange(at)
			want := r.Start + time.Duration(math.Round(float64(k)*1e9/r.PerSecond))
			if moved := r.Level(at) - level; at != want || r.Level(at-1) != level || moved*moved != 1 {
				t.Fatalf("%+v: step %d is by %d at %v, want by one at %v", r, k, moved, at, want)
			}
			level = r.Level(at)
		}
		if r.End() != at || r.NextLevelChange(at) != Never {
			t.Errorf("%+v: End is %v, and the last step was at %v", r, r.End(), at)
		}
	}
	if r := (Ramp{From: 9, Start: second}); r.Level(second-1) != 9 || r.Level(second) != 0 {
		t.Error("a ramp with no rate does not move all at once")
	}
	if r := (Ramp{To: 5, PerSecond: 1e-300}); r.Level(time.Hour) != 1 || r.NextLevelChange(0) != Never {
		t.Error("a tiny rate overflows")
	}
}

func TestCircleIsUniform(t *testing.T) {
	const n, radius = 20000, 5000
	for _, centre := range []orb.Point{{-87.63, 41.88}, {179.999, -70}} {
		draw := rand.New(rand.NewPCG(1, 2)).Float64
		var inner, north float64
		for range n {
			lat, lon := Circle(centre.Lat(), centre.Lon(), radius).Point(draw)
			d := geo.DistanceHaversine(centre, orb.Point{lon, lat})
			if d > radius+0.01 || math.Abs(lon) > 180 {
				t.Fatalf("%v, %v is %v m from %v", lat, lon, d, centre)
			}
			if d < radius/2 {
				inner++
			}
			if lat > centre.Lat() {
				north++
			}
		}
		if math.Abs(inner/n-0.25) > 0.015 || math.Abs(north/n-0.5) > 0.015 {
			t.Errorf("round %v, %v fell in the inner quarter and %v to the north", centre, inner/n, north/n)
		}
	}
}

func TestADelayedCurveResumesWhereItPaused(t *testing.T) {
	const delay = 13 * time.Second
	hill := NewCurve([]Point{{0, 2}, {4 * time.Second, 10}, {10 * time.Second, 1}})
	for name, c := range map[string]*Curve{"finite": hill, "repeating": hill.Repeat(nil), "constant": Constant(3)} {
		for at := time.Duration(0); at < time.Minute; at += 700 * time.Millisecond {
			if got, want := c.Delay(delay).At(at+delay), c.At(at); math.Abs(got-want) > 1e-9 {
				t.Fatalf("the %s curve is %g at %s, want %g", name, got, at+delay, want)
			}
		}
	}
}
