// Package cron says when a cron line fires, and turns each firing into one
// order. It reads no clock.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/simload/simload/internal/base/tz"
)

// maxShift is the largest change of the clocks that cron takes for daylight saving.
const maxShift = 3 * time.Hour

// Next returns the first firing that is later than after, in the time zone, which is UTC if empty.
//
// Daylight saving is treated as cron(8) does. A line whose minute or hour starts with * fires whenever
// the zone's clock shows a time that it matches. Any other fires at the end of the gap for the times
// that the clocks skip, and only the first time round for those that they repeat.
func Next(text, timezone string, after time.Time) (time.Time, error) {
	l, err := parse(text)
	if err != nil {
		return time.Time{}, err
	}
	zone := time.UTC
	if timezone != "" {
		if zone, err = tz.Load(timezone); err != nil {
			return time.Time{}, err
		}
	}
	from := after.Truncate(time.Second).Add(time.Second).In(zone)
	for limit := from.AddDate(longestWaitYears, 0, 0); from.Before(limit); {
		earliest := from.UTC().Add(offset(from))
		if l.fixedTime {
			earliest = firstUnseen(from)
		}
		clock, found := l.firstMatch(earliest)
		if !found {
			break
		}
		at, change := clock.Add(-offset(from)).In(zone), nextChange(from)
		if at.Before(from) {
			return from, nil // the clocks have just skipped it
		}
		if change.IsZero() || at.Before(change) {
			return at, nil
		}
		from = change
	}
	return time.Time{}, errors.New("no date matches it, so it would never fire")
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firstUnseen returns the earliest time that the zone's clock has not reached before t, as if that were UTC.
// That is what it shows at t, except at the end of a gap and while it repeats an hour.
func firstUnseen(t time.Time) time.Time {
	clock := t.UTC().Add(offset(t))
	change, _ := t.ZoneBounds()
	if change.IsZero() {
		return clock
	}
	earlier := offset(change.Add(-time.Second))
	reached := change.UTC().Add(earlier)
	if (offset(t)-earlier).Abs() <= maxShift && (t.Equal(change) || reached.After(clock)) {
		return reached
	}
	return clock
}

// nextChange returns an instant after t until which its offset holds, or zero if it always will.
func nextChange(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// On the last day of a leap year, the time package gives that day's start.
		return end.Add(24 * time.Hour)
	}
	return end
}

// Layout is how a firing is written for people.
const Layout = "Mon 2006-01-02 15:04:05 MST"

// Upcoming returns the next three firings, or as many as there are.
func Upcoming(line, timezone string, after time.Time) (firings []time.Time) {
	for range 3 {
		next, err := Next(line, timezone, after)
		if err != nil {
			break
		}
		firings, after = append(firings, next), next
	}
	return firings
}

// line is a cron line, with the meaning that crontab(5) gives it.
type line struct {
	spec *cron.SpecSchedule
	// fixedTime says that neither the minute nor the hour starts with *.
	fixedTime bool
}

// The places of a line's fields, once it has one for the second.
const (
	secondField = iota
	minuteField
	hourField
	dayField
	monthField
	weekdayField
	fieldCount
)

var parser = cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

var nicknames = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

const usage = `write minute, hour, day, month and weekday, such as "0 10 * * TUE"`

func parse(text string) (line, error) {
	fields, err := splitFields(strings.TrimSpace(text))
	if err != nil {
		return line{}, err
	}
	fields[weekdayField] = withSundayAsZero(fields[weekdayField])
	parsed, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		return line{}, fmt.Errorf("%w; %s", err, usage)
	}
	spec := parsed.(*cron.SpecSchedule) // only a nickname gives another type
	spec.Dom = withStarBit(spec.Dom, fields[dayField])
	spec.Dow = withStarBit(spec.Dow, fields[weekdayField])
	return line{spec: spec, fixedTime: !isStarred(fields[minuteField]) && !isStarred(fields[hourField])}, nil
}

// malformed finds what the library would pass over: a field of commas, and a range that starts with *.
var malformed = regexp.MustCompile(`^,+$|[*?]-`)

func splitFields(text string) ([]string, error) {
	fields := strings.Fields(cmp.Or(nicknames[text], text))
	switch {
	case strings.HasPrefix(text, "TZ=") || strings.HasPrefix(text, "CRON_TZ="):
		return nil, errors.New("the time zone goes in the timezone argument")
	case strings.HasPrefix(text, "@every"), text == "@reboot":
		return nil, fmt.Errorf(`%s names no time of day; write a line such as "*/15 * * * *"`, fields[0])
	case strings.HasPrefix(text, "@") && nicknames[text] == "":
		return nil, errors.New("the nicknames are @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually")
	case len(fields) == fieldCount-1:
		fields = slices.Insert(fields, secondField, "0")
	case len(fields) != fieldCount:
		return nil, fmt.Errorf("it has %d fields; %s", len(fields), usage)
	}
	if i := slices.IndexFunc(fields, malformed.MatchString); i >= 0 {
		return nil, fmt.Errorf("%q is not a value, a range or a list; %s", fields[i], usage)
	}
	return fields, nil
}

func isStarred(field string) bool { return field[0] == '*' || field[0] == '?' }

// starBit, in either of the library's day fields, makes a date match both of them rather than one.
const starBit = 1 << 63

// withStarBit goes by a field's first character, as cron does. The library would clear the bit for */2.
func withStarBit(bits uint64, field string) uint64 {
	if isStarred(field) {
		return bits | starBit
	}
	return bits &^ starBit
}

var (
	weekdayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	sunday       = regexp.MustCompile(`^0*7(-0*7)?$`)
	// The groups of untilSunday are a range's start, its end and its step.
	untilSunday = regexp.MustCompile(`^(\w+)-(0*7|sun)(?:/(\d+))?$`)
)

// withSundayAsZero rewrites a list of weekdays for the library, whose week ends at 6.
func withSundayAsZero(field string) string {
	items := strings.Split(strings.ToLower(field), ",")
	for i, item := range items {
		if sunday.MatchString(item) {
			items[i] = "0"
		} else if m := untilSunday.FindStringSubmatch(item); m != nil {
			items[i] = cmp.Or(daysUntilSunday(m[1], m[2], cmp.Or(m[3], "1")), item)
		}
	}
	return strings.Join(items, ",")
}

// daysUntilSunday lists the days of such a range. It returns "" for one that is left to the library.
func daysUntilSunday(start, end, step string) string {
	first, err := strconv.Atoi(start)
	if err != nil {
		first = slices.Index(weekdayNames, start)
	}
	stride, err := strconv.ParseUint(step, 10, 16)
	if err != nil || stride == 0 || first < 0 || first == 0 && end == "sun" {
		return ""
	}
	var days []string
	for day := first; day <= 7; day += int(stride) {
		days = append(days, strconv.Itoa(day%7))
	}
	return strings.Join(days, ",")
}

const (
	// longestWaitYears is over the 40 years that can pass between two leap days on one weekday.
	longestWaitYears = 45
	// searchYears is how far the library looks at a time.
	searchYears = 5
)

// firstMatch returns the first time from clock on that the line matches. Both are
// times on a zone's clock, given as if that were UTC, whose clock never changes.
func (l line) firstMatch(clock time.Time) (time.Time, bool) {
	for years := 0; years < longestWaitYears; years += searchYears {
		if match := l.spec.Next(clock.AddDate(years, 0, 0).Add(-time.Second)); !match.IsZero() {
			return match, true
		}
	}
	return time.Time{}, false
}
