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

// Timestamp is a time as a file gives it.
type Timestamp struct {
	// at is in UTC if no zone was given, so that its clock never changes.
	at    time.Time
	zoned bool
}

// The orders of a date's parts.
const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
	yearFirst  = "ymd"
)

const weekday = `^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?`

const clock = `(?:(?:T|,? +(?:@ |AT )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([AP])\.?M\.?)? ?(Z|UTC|GMT)?(?:([-+]\d\d):?(\d\d)?(?: UTC| \(.*\))?)?)?$`

var (
	// The groups of each are a date's three parts, then those of clock.
	calendars = []*regexp.Regexp{
		regexp.MustCompile(weekday + `(\d{1,4})(?:[-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(\d{1,4})` + clock),
		regexp.MustCompile(weekday + `(\d{1,4})(?:[-/]|\.? )([A-Z]{3,9})(?:[-/]|[.,]? )(\d{1,4})` + clock),
		regexp.MustCompile(weekday + `([A-Z]{3,9})\.? (\d\d?),? (\d{4})` + clock),
		// A web server's log, also when cut off after the hour or the minute.
		regexp.MustCompile(`^(\d\d?)/([A-Z]{3})/(\d{4}):(\d\d)(?::(\d\d)(?::(\d\d)(?:\.(\d+))?)?)?()()(?: ([-+]\d\d):?(\d\d))?$`),
		// ISO 8601 without its punctuation.
		regexp.MustCompile(`^((?:19|20)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(?:(\d\d)(?:[.,](\d+))?)?()(Z)?(?:([-+]\d\d):?(\d\d)?)?)?$`),
	}
	count   = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?$`)
	rounded = regexp.MustCompile(`^\d(?:[.,]\d+)?E\+?\d+$`)
	spaces  = strings.NewReplacer("\u00A0", " ", "\u202F", " ")
)

// ParseTimestamp reads a time that reads in one way only.
func ParseTimestamp(text string) (Timestamp, error) {
	readings, err := readStamp(text, ordersOf(text))
	if err != nil {
		return Timestamp{}, err
	}
	if a, b, differ := disagreement(readings); differ {
		return Timestamp{}, fmt.Errorf("%q could be %s or %s; write it with the year first", text, a.Timestamp, b.Timestamp)
	}
	return readings[0].Timestamp, nil
}

// reading is a time by one order of a date's parts.
type reading struct {
	Timestamp
	order string
}

func disagreement(readings []reading) (a, b reading, differ bool) {
	for _, other := range readings[1:] {
		if !other.at.Equal(readings[0].at) {
			return readings[0], other, true
		}
	}
	return a, b, false
}

// ordersOf returns those that a date may have when none is set. With points, the day comes first.
func ordersOf(text string) []string {
	if rest := strings.TrimLeftFunc(strings.TrimSpace(text), isDigit); strings.HasPrefix(rest, ".") {
		return []string{dayFirst}
	}
	return []string{dayFirst, monthFirst, yearFirst}
}

// readStamp returns a reading for each of the orders that makes sense of text, which is at least one.
func readStamp(text string, orders []string) (readings []reading, err error) {
	text = strings.TrimSpace(text)
	parts, stamp, err := splitStamp(text)
	if err != nil {
		return nil, err
	}
	for _, order := range orders {
		if parts != nil {
			var ok bool
			if stamp, ok = assemble(parts, order); !ok {
				continue
			}
		}
		readings = append(readings, reading{stamp, order})
	}
	if readings == nil {
		return nil, fmt.Errorf("%w as %q", errNoSuchTime, text)
	}
	return readings, nil
}

var errNoSuchTime = errors.New("there is no such date or time")

// splitStamp returns the groups of one of the calendars, or else the time that a number stands for.
func splitStamp(text string) (parts []string, stamp Timestamp, err error) {
	if len(text) <= maxFigureBytes {
		if at, err := time.Parse(time.DateTime, text); err == nil && at.Year() >= firstYear { // the usual case, at a tenth of the cost
			return nil, Timestamp{at: at}, nil
		}
		// Logs put a time in brackets, and cutting it short leaves only the first.
		upper := spaces.Replace(strings.ToUpper(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")))
		for _, calendar := range calendars {
			if m := calendar.FindStringSubmatch(upper); m != nil {
				return m[1:], stamp, nil
			}
		}
		if m := count.FindStringSubmatch(upper); m != nil {
			stamp, err = countedStamp(m[1], m[2])
			return nil, stamp, err
		} else if rounded.MatchString(upper) {
			return nil, stamp, fmt.Errorf("%q has lost digits, as in a spreadsheet's narrow column; save it with all of them", text)
		}
	}
	return nil, stamp, fmt.Errorf(`%.40q is not a time; write it as "2014-10-31 18:00", with seconds and an offset if you like, or as Unix seconds or milliseconds`, text)
}

// date returns the year, month and day of three parts. A year of four digits in front,
// or a month's name, shows the order whatever was asked for.
func date(parts []string, order string) (year, month, day string) {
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

// assemble leaves it to the time package to say which dates and times there are.
func assemble(parts []string, order string) (Timestamp, bool) {
	year, month, day := date(parts, order)
	hour, minute, second, fraction, half, utc, offsetHours, offsetMinutes := parts[3], parts[4], parts[5], parts[6], parts[7], parts[8], parts[9], parts[10]
	yearLayout, monthLayout, clockLayout := "2006", "1", "15:04:05"
	if len(year) == 2 {
		yearLayout = "06"
	}
	if month == "SEPT" || len(month) == 3 {
		month, monthLayout = month[:3], "Jan"
	} else if len(month) > 3 {
		monthLayout = "January"
	}
	if half != "" {
		half, clockLayout = half+"M", "3:04:05PM"
	}
	at, err := time.ParseInLocation(yearLayout+" "+monthLayout+" 2 "+clockLayout+" -0700",
		year+" "+month+" "+day+" "+cmp.Or(hour, "0")+":"+cmp.Or(minute, "00")+":"+cmp.Or(second, "00")+"."+cmp.Or(fraction, "0")+half+
			" "+cmp.Or(offsetHours, "+00")+cmp.Or(offsetMinutes, "00"), time.UTC)
	return Timestamp{at, utc != "" || offsetHours != ""}, err == nil && at.Year() >= firstYear
}

// firstYear keeps out the placeholders, such as 0001-01-01, that programs write for no time.
const firstYear = 1900

// The days of a spreadsheet's calendar that are taken as such: 1990 to 2099.
const firstSerial, lastSerial = 32874, 73050

// epochUnits are by the number of digits, which cover 1973 to 2286 in seconds, and 2001 on in the rest.
var epochUnits = map[int]time.Duration{9: time.Second, 10: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond}

// countedStamp reads Unix time, or a spreadsheet's count of days.
func countedStamp(digits, fraction string) (Timestamp, error) {
	n, err := strconv.ParseInt(digits, 10, 64)
	part, _ := strconv.ParseFloat("0."+fraction+"0", 64) // only digits have got here
	if n >= firstSerial && n <= lastSerial {
		// Under eight places, a fraction of a day cannot tell milliseconds.
		precision := time.Second
		if len(fraction) >= 8 {
			precision = time.Millisecond
		}
		return Timestamp{at: time.Date(1899, 12, 30+int(n), 0, 0, 0, 0, time.UTC).Add(time.Duration(part * float64(24*time.Hour)).Round(precision))}, nil
	}
	unit, known := epochUnits[len(digits)]
	if !known || err != nil {
		return Timestamp{}, fmt.Errorf("%s is not a time: as a number, it must be Unix time or a spreadsheet's count of days", digits)
	}
	if at, err := time.Parse("2006010215", digits); err == nil && at.Year() >= 1970 && at.Year() < 2100 {
		return Timestamp{}, fmt.Errorf("%q could be Unix time or %q; write it as a date", digits, at.Format("2006-01-02 15:04"))
	}
	perSecond := int64(time.Second / unit)
	return Timestamp{time.Unix(n/perSecond, n%perSecond*int64(unit)+int64(math.Round(part*float64(unit)))).UTC(), true}, nil
}

func (s Timestamp) offset() time.Duration {
	_, seconds := s.at.Zone()
	return time.Duration(seconds) * time.Second
}

func (s Timestamp) String() string {
	if s.zoned {
		return s.at.Format(time.DateTime + "Z07:00")
	}
	return s.at.Format(time.DateTime)
}
