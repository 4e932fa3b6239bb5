package cron_test

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzCron starts just before Chicago's clocks skip an hour, and before they repeat one.
func FuzzCron(f *testing.F) {
	starts := []time.Time{time.Date(2026, 3, 8, 7, 59, 0, 0, time.UTC), time.Date(2026, 11, 1, 6, 29, 0, 0, time.UTC)}
	fuzztest.Run(f, 300, []string{"0 10 * * TUE", "*/15 1-3 * * *", "5 30 2 8,9 MAR-nov ?", "@daily", "0 0 31 2 *", "TZ=UTC * * * * *"}, func(t *testing.T, line string) {
		for _, after := range starts {
			at, err := cron.Next(line, "America/Chicago", after)
			if err != nil {
				continue
			}
			if again, err := cron.Next(line, "America/Chicago", at.Add(-time.Second)); !at.After(after) || !again.Equal(at) {
				t.Fatalf("after %v it fires at %v, but a second before that it is due at %v (%v)", after, at, again, err)
			}
		}
	})
}
