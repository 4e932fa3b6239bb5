package datafile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Timestamp is a time as written in a file, with or without a zone.
type Timestamp struct {
	// at is in UTC if no zone was given, so that daylight saving does not apply.
	at    time.Time
	zoned bool
}

// The orders of a date's parts.
const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
	yearFirst  = "ymd"
)

const weekdayPattern = `^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?`

// clockPattern captures the hour, minute, second, fraction, A or P, UTC marker, and the offset's hours and minutes.
const clockPattern = `(?:(?:T|,? +(?:@ |AT )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([AP])\.?M\.?)?` +
	` ?(Z|UTC|GMT)?(?:([-+]\d\d):?(\d\d)?(?: UTC| \(.*\))?)?)?$`

var (
	// The submatches of each pattern are a date's three parts, then those of clockPattern.
	timePatterns = []*regexp.Regexp{
		regexp.MustCompile(weekdayPattern + `(\d{1,4})(?:[-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(\d{1,4})` + clockPattern),
		regexp.MustCompile(weekdayPattern + `(\d{1,4})(?:[-/]|\.? )([A-Z]{3,9})(?:[-/]|[.,]? )(\d{1,4})` + clockPattern),
		regexp.MustCompile(weekdayPattern + `([A-Z]{3,9})\.? (\d\d?),? (\d{4})` + clockPattern),
		// A web server's log, also when cut off after the hour or the minute.
		regexp.MustCompile(`^(\d\d?)/([A-Z]{3})/(\d{4}):(\d\d)(?::(\d\d)(?::(\d\d)(?:\.(\d+))?)?)?` +
			`()()(?: ([-+]\d\d):?(\d\d))?$`),
		// ISO 8601 without its punctuation.
		regexp.MustCompile(`^((?:19|20)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(?:(\d\d)(?:[.,](\d+))?)?` +
			`()(Z)?(?:([-+]\d\d):?(\d\d)?)?)?$`),
	}
	numericTime        = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?$`)
	scientificNotation = regexp.MustCompile(`^\d(?:[.,]\d+)?E\+?\d+$`)
	spaces             = strings.NewReplacer("\u00A0", " ", "\u202F", " ")
)

// ParseTimestamp parses a time. A date such as 1/2/2024, whose order is ambiguous, is an error.
func ParseTimestamp(text string) (Timestamp, error) {
	parsed, err := interpretTimestamp(text, possibleDateOrders(text))
	if err != nil {
		return Timestamp{}, err
	}
	if a, b, differ := findConflict(parsed); differ {
		return Timestamp{}, fmt.Errorf("%q could be %s or %s; write it with the year first", text, a.Timestamp, b.Timestamp)
	}
	return parsed[0].Timestamp, nil
}

// interpretation is the time that a text means under one order of day, month and year.
type interpretation struct {
	Timestamp
	order string
}

func findConflict(parsed []interpretation) (a, b interpretation, differ bool) {
	for _, other := range parsed[1:] {
		if !other.at.Equal(parsed[0].at) {
			return parsed[0], other, true
		}
	}
	return a, b, false
}

// possibleDateOrders returns the orders that a date may have. In a date with dots, the day comes first.
func possibleDateOrders(text string) []string {
	if rest := strings.TrimLeftFunc(strings.TrimSpace(text), isDigit); strings.HasPrefix(rest, ".") {
		return []string{dayFirst}
	}
	return []string{dayFirst, monthFirst, yearFirst}
}

// interpretTimestamp parses text under each of the date orders. It returns the valid results, or an error if none.
func interpretTimestamp(text string, orders []string) (parsed []interpretation, err error) {
	text = strings.TrimSpace(text)
	parts, stamp, err := splitTimestamp(text)
	if err != nil {
		return nil, err
	}
	for _, order := range orders {
		valid := true
		if parts != nil {
			stamp, valid = buildTimestamp(parts, order)
		}
		if valid {
			parsed = append(parsed, interpretation{stamp, order})
		}
	}
	if parsed == nil {
		return nil, fmt.Errorf("%w as %q", errNoSuchTime, text)
	}
	return parsed, nil
}

var errNoSuchTime = errors.New("there is no such date or time")

// splitTimestamp returns the submatches of one of timePatterns, or else nil and a time that needs no date order.
func splitTimestamp(text string) (parts []string, stamp Timestamp, err error) {
	if len(text) <= maxNumberBytes {
		// This fast path for the usual format is ten times as fast as the patterns.
		if at, err := time.Parse(time.DateTime, text); err == nil && at.Year() >= firstYear {
			return nil, Timestamp{at: at}, nil
		}
		// Logs put a time in brackets, and the closing one may have been cut off.
		upper := spaces.Replace(strings.ToUpper(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")))
		for _, pattern := range timePatterns {
			if m := pattern.FindStringSubmatch(upper); m != nil {
				return m[1:], stamp, nil
			}
		}
		if m := numericTime.FindStringSubmatch(upper); m != nil {
			stamp, err = parseNumericTimestamp(m[1], m[2])
			return nil, stamp, err
		} else if scientificNotation.MatchString(upper) {
			return nil, stamp, fmt.Errorf(
				"%q has lost digits, as in a spreadsheet's narrow column; save it with all of them", text)
		}
	}
	return nil, stamp, fmt.Errorf(`%.40q is not a time; write it as "2014-10-31 18:00", `+
		`with seconds and an offset if you like, or as Unix seconds or milliseconds`, text)
}

// dateParts orders a date's three parts. A leading four-digit year or a month's name overrides the given order.
func dateParts(parts []string, order string) (year, month, day string) {
	switch named := func(part string) bool { return !allDigits(part) }; {
	case named(parts[0]):
		order = monthFirst
	case len(parts[0]) == 4:
		order = yearFirst
	case named(parts[1]):
		order = dayFirst
	}
	return parts[strings.IndexByte(order, 'y')], parts[strings.IndexByte(order, 'm')], parts[strings.IndexByte(order, 'd')]
}

// buildTimestamp converts submatches to a time, and reports whether that date and time exist.
func buildTimestamp(parts []string, order string) (Timestamp, bool) {
	year, month, day := dateParts(parts, order)
	hour, minute, second := cmp.Or(parts[3], "0"), cmp.Or(parts[4], "00"), cmp.Or(parts[5], "00")
	fraction, amPM, utc, offsetHours, offsetMinutes := cmp.Or(parts[6], "0"), parts[7], parts[8], parts[9], parts[10]
	yearLayout, monthLayout, clockLayout := "2006", "1", "15:04:05"
	if len(year) == 2 {
		yearLayout = "06"
	}
	if month == "SEPT" || len(month) == 3 {
		month, monthLayout = month[:3], "Jan"
	} else if len(month) > 3 {
		monthLayout = "January"
	}
	if amPM != "" {
		amPM, clockLayout = amPM+"M", "3:04:05PM"
	}
	at, err := time.ParseInLocation(yearLayout+" "+monthLayout+" 2 "+clockLayout+" -0700",
		year+" "+month+" "+day+" "+hour+":"+minute+":"+second+"."+fraction+amPM+
			" "+cmp.Or(offsetHours, "+00")+cmp.Or(offsetMinutes, "00"), time.UTC)
	return Timestamp{at, utc != "" || offsetHours != ""}, err == nil && at.Year() >= firstYear
}

// firstYear excludes the placeholders, such as 0001-01-01, that programs write for a missing time.
const firstYear = 1900

// The range of numbers that are read as a spreadsheet's serial dates: 1990 to 2099.
const firstSerial, lastSerial = 32874, 73050

// epochUnits gives Unix time's unit by its number of digits. Seconds cover 1973 to 2286, the others 2001 on.
var epochUnits = map[int]time.Duration{
	9: time.Second, 10: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond,
}

// parseNumericTimestamp parses Unix time, or a spreadsheet's serial date, which counts days.
func parseNumericTimestamp(digits, fraction string) (Timestamp, error) {
	n, err := strconv.ParseInt(digits, 10, 64)
	part, _ := strconv.ParseFloat("0."+fraction+"0", 64) // cannot fail: fraction has only digits
	if n >= firstSerial && n <= lastSerial {
		// With fewer than eight decimals, a fraction of a day is not precise to the millisecond.
		precision := time.Second
		if len(fraction) >= 8 {
			precision = time.Millisecond
		}
		timeOfDay := time.Duration(part * float64(24*time.Hour)).Round(precision)
		return Timestamp{at: time.Date(1899, 12, 30+int(n), 0, 0, 0, 0, time.UTC).Add(timeOfDay)}, nil
	}
	unit, known := epochUnits[len(digits)]
	if !known || err != nil {
		return Timestamp{}, fmt.Errorf(
			"%s is not a time: as a number, it must be Unix time or a spreadsheet's count of days", digits)
	}
	if at, err := time.Parse("2006010215", digits); err == nil && at.Year() >= 1970 && at.Year() < 2100 {
		return Timestamp{}, fmt.Errorf("%q could be Unix time or %q; write it as a date",
			digits, at.Format("2006-01-02 15:04"))
	}
	perSecond := int64(time.Second / unit)
	nanos := n%perSecond*int64(unit) + int64(math.Round(part*float64(unit)))
	return Timestamp{time.Unix(n/perSecond, nanos).UTC(), true}, nil
}

func (s Timestamp) String() string {
	if s.zoned {
		return s.at.Format(time.DateTime + "Z07:00")
	}
	return s.at.Format(time.DateTime)
}
