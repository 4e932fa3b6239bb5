package cron_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/tz"
)

func TestDaysAreThoseOfCrontab(t *testing.T) {
	for line, want := range map[string]string{
		"0 10 * * 7":          "Sun 2026-06-07, Sun 2026-06-14, Sun 2026-06-21",
		"0 10 * * 6-7":        "Sat 2026-06-06, Sun 2026-06-07, Sat 2026-06-13",
		"0 10 * * Sat-Sun":    "Sat 2026-06-06, Sun 2026-06-07, Sat 2026-06-13",
		"0 10 * * sun-sun":    "Sun 2026-06-07, Sun 2026-06-14, Sun 2026-06-21",
		"0 10 * * 3-7/2":      "Wed 2026-06-03, Fri 2026-06-05, Sun 2026-06-07",
		"0 10 * * 4-7/2":      "Thu 2026-06-04, Sat 2026-06-06, Thu 2026-06-11",
		"0 10 */2 * TUE":      "Tue 2026-06-09, Tue 2026-06-23, Tue 2026-07-07",
		"0 10 1-31/2 * TUE":   "Mon 2026-06-01, Tue 2026-06-02, Wed 2026-06-03",
		"0 10 1-7 * */7":      "Sun 2026-06-07, Sun 2026-07-05, Sun 2026-08-02",
		"0 10 ? * TUE":        "Tue 2026-06-02, Tue 2026-06-09, Tue 2026-06-16",
		"30 4 1,15 * 5":       "Mon 2026-06-01, Fri 2026-06-05, Fri 2026-06-12",
		"0 0 29 feb */7":      "Sun 2032-02-29, Sun 2060-02-29, Sun 2088-02-29",
		"15 0 10 1 jan-mar 7": "Fri 2027-01-01, Sun 2027-01-03, Sun 2027-01-10",
		"@weekly":             "Sun 2026-06-07, Sun 2026-06-14, Sun 2026-06-21",
		"@monthly":            "Wed 2026-07-01, Sat 2026-08-01, Tue 2026-09-01",
		"@midnight":           "Tue 2026-06-02, Wed 2026-06-03, Thu 2026-06-04",
		"@yearly":             "Fri 2027-01-01, Sat 2028-01-01, Mon 2029-01-01",
		"@annually":           "Fri 2027-01-01, Sat 2028-01-01, Mon 2029-01-01",
	} {
		var got []string
		for _, at := range cron.Upcoming(line, chicago, instant(t, "2026-06-01T00:00:00-05:00")) {
			got = append(got, at.Format("Mon 2006-01-02"))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%q: got %q, want %s", line, got, want)
		}
	}
}

func TestARefusedLineNamesTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"@reboot":                "@reboot names no time of day",
		"@fortnightly":           "the nicknames are",
		"0 10 * * 8":             "above maximum",
		"0 10 * * 9-7":           "9-7",
		"0 10 * * 1-7/0":         "1-7/0",
		"0 10 * * FRI-MON":       "beyond end of range",
		"0 *-5 * * *":            `"*-5" is not a value`,
		", * * * * *":            `"," is not a value`,
		"0 10 * * 1 root backup": "it has 7 fields",
	} {
		_, err := cron.Next(line, "", instant(t, "2026-01-01T00:00:00Z"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

// field is one of a line, as text and as the values that the text was made from.
type field struct {
	text   string
	values [60]bool
}

func (f field) starred() bool { return f.text[0] == '*' }

// drawField returns a list of values, ranges and stars, from low to high.
func drawField(random *rand.Rand, low, high int, names ...string) (f field) {
	spell := func(n int) string {
		if n-low < len(names) && random.IntN(3) == 0 {
			return names[n-low]
		}
		return strconv.Itoa(n)
	}
	items := make([]string, 1+random.IntN(2))
	for i := range items {
		first := low + random.IntN(high-low+1)
		last, step := first, 1
		kind := random.IntN(3)
		switch kind {
		case 0:
			items[i] = spell(first)
		case 1:
			last += random.IntN(high - first + 1)
			items[i] = spell(first) + "-" + spell(last)
		default:
			first, last, items[i] = low, high, "*"
		}
		if kind > 0 && random.IntN(2) == 0 {
			step += random.IntN(high/2 + 1)
			items[i] += fmt.Sprint("/", step)
		}
		for n := first; n <= last; n += step {
			f.values[n] = true
		}
	}
	f.text = strings.Join(items, ",")
	return f
}

type crontab struct{ minute, hour, day, month, weekday field }

func (c crontab) String() string {
	return strings.Join([]string{c.minute.text, c.hour.text, c.day.text, c.month.text, c.weekday.text}, " ")
}

// matches takes a time on the zone's clock, in minutes since 1970.
func (c crontab) matches(wallTime int64) bool {
	at := time.Unix(wallTime*60, 0).UTC()
	if !c.minute.values[at.Minute()] || !c.hour.values[at.Hour()] || !c.month.values[at.Month()] {
		return false
	}
	day := c.day.values[at.Day()]
	weekday := c.weekday.values[at.Weekday()] || at.Weekday() == time.Sunday && c.weekday.values[7]
	if c.day.starred() || c.weekday.starred() {
		return day && weekday
	}
	return day || weekday
}

// firings wakes every minute, as the cron daemon does, and keeps the latest time that the clock has shown.
func (c crontab) firings(start, end time.Time) (firings []time.Time) {
	clockAt := func(at time.Time) int64 {
		_, offset := at.Zone()
		return (at.Unix() + int64(offset)) / 60
	}
	latest := clockAt(start)
	for now := start.Add(time.Minute); now.Before(end); now = now.Add(time.Minute) {
		wallTime := clockAt(now)
		if c.minute.starred() || c.hour.starred() || max(wallTime-latest, latest-wallTime) > 181 {
			latest = wallTime - 1
		}
		due := false
		for latest < wallTime {
			latest++
			due = due || c.matches(latest)
		}
		if due {
			firings = append(firings, now)
		}
	}
	return firings
}

func TestRandomLinesFireAsADaemonThatWakesEveryMinuteWould(t *testing.T) {
	// The clocks change on these days: by an hour, at midnight, by half an hour, by two hours and by a day.
	days := [][2]string{
		{chicago, "2026-03-08"}, {chicago, "2026-11-01"}, {"America/Santiago", "2026-09-06"},
		{"America/Santiago", "2026-04-05"},
		{"Australia/Lord_Howe", "2026-10-04"}, {"Australia/Lord_Howe", "2026-04-05"}, {"Antarctica/Troll", "2026-03-29"},
		{"Antarctica/Troll", "2026-10-25"}, {"Pacific/Apia", "2011-12-30"},
		// They do not on these.
		{"Europe/Berlin", "2040-12-31"}, {"UTC", "2028-02-29"},
	}
	random, compared := rand.New(rand.NewPCG(5, 8)), 0
	lines, minCompared := 660, 5000
	if testing.Short() {
		lines, minCompared = 132, 1000
	}
	for i := range lines {
		c := crontab{
			minute: drawField(random, 0, 59), hour: drawField(random, 0, []int{3, 23}[i%2]), day: drawField(random, 1, 31),
			month:   drawField(random, 1, 12, strings.Fields("jan FEB Mar apr may jun jul aug sep oct nov dec")...),
			weekday: drawField(random, 0, 7, strings.Fields("sun MON Tue wed thu fri sat")...),
		}
		// Hours were drawn from the small ones, in which clocks change, but a star means all 24.
		for i%2 == 0 && strings.Contains(c.hour.text, "*") {
			c.hour = drawField(random, 0, 3)
		}
		name := days[i%len(days)][0]
		zone, err := tz.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		start := instant(t, days[i%len(days)][1]+"T00:00:00Z").Add(-48 * time.Hour).In(zone)
		end := start.Add(96 * time.Hour)
		want := c.firings(start, end)
		for range 40 {
			after := start.Add(time.Duration(random.Int64N(int64(end.Sub(start)))))
			if len(want) > 0 && random.IntN(2) == 0 {
				after = want[random.IntN(len(want))].Add(-time.Duration(random.IntN(2)) * time.Second)
			}
			got, err := cron.Next(c.String(), name, after)
			if next := slices.IndexFunc(want, after.Before); next >= 0 {
				compared++
				if !got.Equal(want[next]) {
					t.Fatalf("%q after %v: got %v (%v), want %v", c, after, got, err, want[next])
				}
			} else if err == nil && got.Before(end) {
				t.Fatalf("%q after %v: got %v, want none before %v", c, after, got, end)
			}
		}
	}
	if compared < minCompared {
		t.Errorf("only %d firings were compared", compared)
	}
}
