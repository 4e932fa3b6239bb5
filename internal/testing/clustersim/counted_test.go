package clustersim

import "testing"

func TestTotalSessionsHoldsUnderPaceAndArrivals(t *testing.T) {
	programs := compileAll(t)
	for seed := range max(*seeds/5, 1) {
		w := newWorld(*first+seed, programs, false)
		w.shape = pick(w, countedShapes...)
		for range 2 + w.random.IntN(3) {
			w.addMachine()
		}
		w.makeTrouble()
		if o := w.play(); o.broken != "" {
			t.Errorf("seed %d, %s, breaks %q: %s", *first+seed, w.shape.name, o.broken, o.how)
		}
	}
}
