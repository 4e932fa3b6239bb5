package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/testing/fuzztest"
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
	for _, c := range [][2]string{
		{""}, {"* * *"}, {"61 * * * *"}, {"0 0 30 2 *"}, {"TZ=UTC"}, {"@every 1h"}, {"@daily", "Mars/Olympus"},
		{"@daily", "Local"},
	} {
		if at, err := cron.Next(c[0], c[1], instant(t, "2026-01-01T00:00:00Z")); err == nil {
			t.Errorf("%q: got %v, want an error", c, at)
		}
	}
}

// FuzzCron starts just before Chicago's clocks skip an hour, and before they repeat one.
func FuzzCron(f *testing.F) {
	starts := []time.Time{time.Date(2026, 3, 8, 7, 59, 0, 0, time.UTC), time.Date(2026, 11, 1, 6, 29, 0, 0, time.UTC)}
	fuzztest.Run(f, 300, []string{"0 10 * * TUE", "*/15 1-3 * * *", "5 30 2 8,9 MAR-nov ?", "@daily", "0 0 31 2 *",
		"TZ=UTC * * * * *"}, func(t *testing.T, line string) {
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
