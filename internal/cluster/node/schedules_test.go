package node

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/state"
)

// world is a workspace with one schedule, on virtual time.
type world struct {
	state.Workspace
	length time.Duration // of each run
	runs   int64
}

func armed(t *testing.T, line string, now time.Time, length time.Duration) *world {
	t.Helper()
	next, err := cron.Next(line, chicago, now)
	if err != nil {
		t.Fatal(err)
	}
	spec := state.RunSpec{Simulation: "main", Seed: 7, Needs: map[string]int{"users": 1}}
	return &world{length: length, Workspace: state.Workspace{
		Schedules: map[string]state.Schedule{"main": {Cron: line, Timezone: chicago, Next: next, Spec: spec}},
		Pools:     map[string]state.PoolSpec{"users": {}},
	}}
}

func (w *world) claim(now time.Time) []firing {
	c := claim{now: now, endedRuns: map[string]bool{}, seed: uint64(w.runs)}
	for _, spec := range w.Specs {
		c.endedRuns[spec.Run] = now.Sub(spec.CreatedAt) >= w.length
	}
	firings := c.apply(&w.Workspace)
	for _, f := range firings {
		if f.run != "" {
			w.runs++
		}
	}
	return firings
}

func TestThirtyDaysFireOnceADayAcrossDaylightSavingChanges(t *testing.T) {
	for _, from := range []string{"2026-03-01T00:00:00-06:00", "2026-10-15T00:00:00-05:00"} {
		for _, line := range []string{"30 1 * * *", "30 2 * * *", "0 3 * * *"} {
			start := instant(t, from)
			w, days := armed(t, line, start, time.Hour), map[int]int{}
			for now := start; now.Sub(start) < 30*24*time.Hour; now = now.Add(47 * time.Second) {
				for _, f := range slices.Concat(w.claim(now), w.claim(now)) {
					days[f.at.YearDay()]++
					if len(w.Specs) != 1 || w.Specs[0].Run != f.run || w.Specs[0].Seed == 7 {
						t.Fatalf("%q: firing %+v left the specs %+v", line, f, w.Specs)
					}
				}
			}
			if len(days) != 30 || w.runs != 30 || w.Pools["users"].Revision != 30 {
				t.Errorf("%q from %s: %d runs, on the days %v, and the pool %+v", line, from, w.runs, days, w.Pools)
			}
		}
	}
}

func TestLateAndOverlappingFiringsAreSkipped(t *testing.T) {
	start := instant(t, "2026-06-01T00:00:00Z")
	w := armed(t, "0 * * * *", start, 90*time.Minute)
	for _, step := range []struct {
		at            time.Duration
		runs, skipped int
		why           string
	}{
		{time.Hour - 1, 0, 0, ""},
		{time.Hour + time.Minute, 1, 0, ""},
		{2 * time.Hour, 1, 1, "still going"},
		{3*time.Hour + time.Minute + 1, 1, 2, "late"},
		{7 * time.Hour, 2, 5, "late"},
	} {
		w.claim(start.Add(step.at))
		if s := w.Schedules["main"]; int(w.runs) != step.runs || s.Skipped != step.skipped ||
			!strings.Contains(s.LastSkip, step.why) {
			t.Errorf("got %d runs and %d skipped (%s), want %+v", w.runs, s.Skipped, s.LastSkip, step)
		}
	}
}

func TestAWrittenSeedIsKeptAndAHaltLetsNothingFire(t *testing.T) {
	start := instant(t, "2026-06-01T00:00:00Z")
	w := armed(t, "0 * * * *", start, time.Minute)
	s := w.Schedules["main"]
	s.FixedSeed = true
	w.Schedules["main"] = s
	w.claim(start.Add(time.Hour))
	w.HaltedAt = start
	w.claim(start.Add(2 * time.Hour))
	if w.runs != 1 || w.Specs[0].Seed != 7 {
		t.Errorf("got %d runs, the last %+v; want one, with the seed 7", w.runs, w.Specs)
	}
}

const chicago = "America/Chicago"

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}
