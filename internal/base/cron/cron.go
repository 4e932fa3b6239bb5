// Package cron parses cron lines and computes when they fire. It reads no clock.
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

// maxShift is the largest change of UTC offset that counts as daylight saving.
const maxShift = 3 * time.Hour

// Next returns the first time later than after at which a cron line fires. An empty timezone is UTC.
//
// Daylight saving is treated as in cron(8). A line whose minute or hour starts with * fires whenever the wall clock
// matches it. Any other line fires at the end of a skipped hour for the times in that hour, and only once for a time in
// a repeated hour.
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
	for deadline := from.AddDate(maxWaitYears, 0, 0); from.Before(deadline); {
		earliest := from.UTC().Add(tz.Offset(from))
		if l.fixedTime {
			earliest = earliestNewWallTime(from)
		}
		wallTime, found := l.firstMatch(earliest)
		if !found {
			break
		}
		at, change := wallTime.Add(-tz.Offset(from)).In(zone), tz.NextChange(from)
		if at.Before(from) {
			return from, nil // daylight saving has just skipped the matching time
		}
		if change.IsZero() || at.Before(change) {
			return at, nil
		}
		from = change
	}
	return time.Time{}, errors.New("no date matches it, so it would never fire")
}

// earliestNewWallTime returns the earliest wall time, expressed as UTC, that t's zone has not reached before t. That is
// the wall time at t, except just after a skipped hour and during a repeated one.
func earliestNewWallTime(t time.Time) time.Time {
	wallTime := t.UTC().Add(tz.Offset(t))
	change, _ := t.ZoneBounds()
	if change.IsZero() {
		return wallTime
	}
	earlier := tz.Offset(change.Add(-time.Second))
	reached := change.UTC().Add(earlier)
	if (tz.Offset(t)-earlier).Abs() <= maxShift && (t.Equal(change) || reached.After(wallTime)) {
		return reached
	}
	return wallTime
}

// Layout is the time format for showing when a cron line fires.
const Layout = "Mon 2006-01-02 15:04:05 MST"

// Upcoming returns the next three times at which a cron line fires, or as many as there are.
func Upcoming(line, timezone string, after time.Time) (firings []time.Time) {
	for range 3 {
		next, err := Next(line, timezone, after)
		if err != nil {
			break
		}
		firings = append(firings, next)
		after = next
	}
	return firings
}

// line is a parsed cron line, with the meaning that crontab(5) gives it.
type line struct {
	spec *cron.SpecSchedule
	// fixedTime is set if neither the minute nor the hour starts with *.
	fixedTime bool
}

// The indexes of a line's fields, after splitFields has added the optional seconds.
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

// malformed matches mistakes that robfig/cron accepts: a field of commas, and a range that starts with *.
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

// starBit, in either of robfig/cron's day fields, requires a date to match both fields rather than either.
const starBit = 1 << 63

// withStarBit sets starBit from a field's first character, as cron(8) does. robfig/cron would clear it for */2.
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

// withSundayAsZero rewrites a list of weekdays for robfig/cron, which does not accept 7 for Sunday.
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

// daysUntilSunday expands a range that ends on Sunday. It returns "" for a range to pass on unchanged.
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
	// maxWaitYears exceeds the 40 years that can pass between two leap days on the same weekday.
	maxWaitYears = 45
	// searchYears is how far ahead robfig/cron searches in one call.
	searchYears = 5
)

// firstMatch returns the first wall time from wallTime on that the line matches. Both are expressed as UTC, which has
// no daylight saving.
func (l line) firstMatch(wallTime time.Time) (time.Time, bool) {
	for years := 0; years < maxWaitYears; years += searchYears {
		if match := l.spec.Next(wallTime.AddDate(years, 0, 0).Add(-time.Second)); !match.IsZero() {
			return match, true
		}
	}
	return time.Time{}, false
}
