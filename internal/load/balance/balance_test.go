package balance

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMovesLeaveNoWorkerFarAboveItsShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counts := rapid.SliceOfN(rapid.IntRange(0, 1000), 1, 12).Draw(t, "counts")
		active, offset := rapid.IntRange(1, len(counts)).Draw(t, "active"), rapid.IntRange(0, 20).Draw(t, "offset")
		after, total := slices.Clone(counts), 0
		for from, moves := range PlanMoves(counts, active, offset) {
			total += counts[from]
			for _, m := range moves {
				after[from], after[m.To] = after[from]-m.Clients, after[m.To]+m.Clients
			}
		}
		share := (total + active - 1) / active
		for i, n := range after {
			if n < 0 || n > share+share/surplusDivisor || i >= active && n > 0 {
				t.Fatalf("the moves leave %v", after)
			}
		}
		again := PlanMoves(after, active, offset)
		if slices.ContainsFunc(again, func(moves []Move) bool { return len(moves) > 0 }) {
			t.Fatalf("%v calls for further moves: %v", after, again)
		}
	})
}

func TestWorkersComeAtOnceAndGoSlowly(t *testing.T) {
	s, load, now := Scaler{Workers: 1, Most: 16}, Load{}, time.Duration(0)
	for _, step := range []struct {
		lasts       time.Duration
		busyWorkers float64
		inFlight    int
		want        int
	}{
		{time.Minute, 0.3, 900, 1},
		{scaleInterval, 1, 0, 3},
		{scaleInterval, 1, 7500, 8},
		{time.Minute, 2, 0, 8}, // five would do, which is more than half
		{shrinkAfter / 2, 1, 0, 8},
		{shrinkAfter / 4, 0.1, 0, 8},
		{shrinkAfter / 2, 0.1, 0, 3},
		{2 * shrinkAfter, 0, 0, 1},
		{scaleInterval, 50, 0, 16},
	} {
		for end := now + step.lasts; now < end; {
			now = s.NextCheck()
			load = Load{Busy: load.Busy + time.Duration(step.busyWorkers*float64(scaleInterval)), InFlight: step.inFlight}
			s.Workers = s.Update(now, load)
		}
		if s.Workers != step.want {
			t.Fatalf("after %+v there are %d workers", step, s.Workers)
		}
	}
}
