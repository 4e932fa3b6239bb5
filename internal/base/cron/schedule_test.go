package cron_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/state"
)

const chicago = "America/Chicago"

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestUpcoming(t *testing.T) {
	for _, c := range []struct{ line, zone, after, want string }{
		{"0 10 * * TUE", chicago, "2026-03-03T16:00:00Z", "03-10 10:00:00 -05, 03-17 10:00:00 -05, 03-24 10:00:00 -05"},
		{"30 2 * * *", chicago, "2026-03-07T00:00:00Z", "03-07 02:30:00 -06, 03-08 03:00:00 -05, 03-09 02:30:00 -05"},
		{"*/30 * * * *", chicago, "2026-03-08T07:15:00Z", "03-08 01:30:00 -06, 03-08 03:00:00 -05, 03-08 03:30:00 -05"},
		{"30 1 * * *", chicago, "2026-10-31T00:00:00Z", "10-31 01:30:00 -05, 11-01 01:30:00 -05, 11-02 01:30:00 -06"},
		{"*/30 * * * *", chicago, "2026-11-01T07:10:00Z", "11-01 01:30:00 -06, 11-01 02:00:00 -06, 11-01 02:30:00 -06"},
		{"@hourly", chicago, "2026-11-01T05:10:00Z", "11-01 01:00:00 -05, 11-01 01:00:00 -06, 11-01 02:00:00 -06"},
		{"30 * * * *", chicago, "2026-03-08T07:15:00Z", "03-08 01:30:00 -06, 03-08 03:30:00 -05, 03-08 04:30:00 -05"},
		{"30 2 * * *", "Europe/Berlin", "2026-10-24T00:00:00Z", "10-24 02:30:00 +02, 10-25 02:30:00 +02, 10-26 02:30:00 +01"},
		{"@daily", "America/Santiago", "2026-09-05T00:00:00Z", "09-05 00:00:00 -04, 09-06 01:00:00 -03, 09-07 00:00:00 -03"},
		{"@daily", chicago, "2040-12-30T12:00:00Z", "12-31 00:00:00 -06, 01-01 00:00:00 -06, 01-02 00:00:00 -06"},
		{"*/20 * * * * *", "", "2026-01-01T00:00:19.5Z", "01-01 00:00:20 +00, 01-01 00:00:40 +00, 01-01 00:01:00 +00"},
	} {
		var got []string
		for _, at := range cron.Upcoming(c.line, c.zone, instant(t, c.after)) {
			got = append(got, at.Format("01-02 15:04:05 -07"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%q in %q after %s:\n got %q\nwant %s", c.line, c.zone, c.after, got, c.want)
		}
	}
}

func TestBadLinesAreErrors(t *testing.T) {
	for _, c := range [][2]string{{""}, {"* * *"}, {"61 * * * *"}, {"0 0 30 2 *"}, {"TZ=UTC"}, {"@every 1h"}, {"@daily", "Mars/Olympus"}, {"@daily", "Local"}} {
		if at, err := cron.Next(c[0], c[1], instant(t, "2026-01-01T00:00:00Z")); err == nil {
			t.Errorf("%q: got %v, want an error", c, at)
		}
	}
}

// world is a workspace with one schedule, on virtual time.
type world struct {
	state.Workspace
	length time.Duration // of each run
	drawn  int64
}

func armed(t *testing.T, line string, now time.Time, length time.Duration) *world {
	t.Helper()
	next, err := cron.Next(line, chicago, now)
	if err != nil {
		t.Fatal(err)
	}
	order := state.Order{Simulation: "main", Seed: 7, Needs: map[string]int{"users": 1}}
	return &world{length: length, Workspace: state.Workspace{
		Schedules: map[string]state.Schedule{"main": {Cron: line, Timezone: chicago, Next: next, Order: order}},
		Pools:     map[string]state.PoolOrder{"users": {}},
	}}
}

func (w *world) claim(now time.Time) []cron.Firing {
	return cron.Claim(&w.Workspace, cron.Occasion{
		Now:   now,
		Ended: func(o *state.Order) bool { return now.Sub(o.CreatedAt) >= w.length },
		Draw:  func(time.Time) (string, int64) { w.drawn++; return fmt.Sprint("run-", w.drawn), w.drawn },
	})
}

func TestThirtyDaysFireOnceADayAcrossDaylightSavingChanges(t *testing.T) {
	for _, from := range []string{"2026-03-01T00:00:00-06:00", "2026-10-15T00:00:00-05:00"} {
		for _, line := range []string{"30 1 * * *", "30 2 * * *", "0 3 * * *"} {
			start := instant(t, from)
			w, days := armed(t, line, start, time.Hour), map[int]int{}
			for now := start; now.Sub(start) < 30*24*time.Hour; now = now.Add(47 * time.Second) {
				for _, f := range slices.Concat(w.claim(now), w.claim(now)) {
					days[f.At.YearDay()]++
					if len(w.Orders) != 1 || w.Orders[0].Run != f.Run || w.Orders[0].Seed != w.drawn {
						t.Fatalf("%q: firing %+v left the orders %+v", line, f, w.Orders)
					}
				}
			}
			if len(days) != 30 || w.drawn != 30 || w.Pools["users"].Revision != 30 {
				t.Errorf("%q from %s: %d runs, on the days %v, and the pool %+v", line, from, w.drawn, days, w.Pools)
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
		if s := w.Schedules["main"]; int(w.drawn) != step.runs || s.Skipped != step.skipped || !strings.Contains(s.LastSkip, step.why) {
			t.Errorf("got %d runs and %d skipped (%s), want %+v", w.drawn, s.Skipped, s.LastSkip, step)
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
	if w.drawn != 1 || w.Orders[0].Seed != 7 {
		t.Errorf("got %d runs, the last %+v; want one, with the seed 7", w.drawn, w.Orders)
	}
}
