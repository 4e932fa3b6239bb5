package traffic

import (
	"math"
	"testing"
	"time"
)

func TestADelayedCurveTakesUpWhereItStood(t *testing.T) {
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
