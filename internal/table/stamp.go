package table

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Stamp is a time as a file gives it.
type Stamp struct {
	// at is in UTC if no zone was given, so that its clock never changes.
	at    time.Time
	zoned bool
}

var (
	// The year comes first, since 01/02/2024 can be read in two ways.
	isoLike = regexp.MustCompile(`^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:(?:T| +)(\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)? ?(AM|PM)? ?(?:(Z|UTC|GMT)|([-+]\d\d):?(\d\d)?(?: UTC)?)?)?$`)
	// These lengths cover 1973 to 2286 in seconds, and 2001 on in milliseconds.
	epoch = regexp.MustCompile(`^(\d{9,10}|\d{13})(\.\d+)?$`)
)

// ParseStamp reads a date with or without a time, seconds and a zone, or Unix
// time in seconds or milliseconds.
func ParseStamp(text string) (Stamp, error) {
	text = strings.TrimSpace(text)
	if m := epoch.FindStringSubmatch(text); m != nil {
		return epochStamp(m[1], m[2])
	}
	m := isoLike.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return Stamp{}, fmt.Errorf(`%q is not a time that reads in one way only; write it as "2014-10-31 18:00", with seconds and an offset if you like, or as Unix seconds or milliseconds`, text)
	}
	layout := "2006-1-2 15:04:05 -0700"
	if m[6] != "" {
		layout = "2006-1-2 3:04:05PM -0700"
	}
	whole := fmt.Sprintf("%s-%s-%s %s%s%s %s%s", m[1], m[2], m[3], cmp.Or(m[4], "0:00"), cmp.Or(m[5], ":00"), m[6], cmp.Or(m[8], "+00"), cmp.Or(m[9], "00"))
	at, err := time.ParseInLocation(layout, whole, time.UTC)
	if err != nil {
		return Stamp{}, fmt.Errorf("there is no such date or time as %q", text)
	}
	return Stamp{at, m[7] != "" || m[8] != ""}, nil
}

func epochStamp(digits, fraction string) (Stamp, error) {
	if at, err := time.Parse("2006010215", digits); err == nil && at.Year() >= 1970 && at.Year() < 2100 {
		return Stamp{}, fmt.Errorf("%q could be Unix time or %q; write it as a date", digits, at.Format("2006-01-02 15:04"))
	}
	// The pattern has let only digits through.
	n, _ := strconv.ParseInt(digits, 10, 64)
	part, _ := strconv.ParseFloat("0"+fraction, 64)
	at, unit := time.Unix(n, 0), time.Second
	if len(digits) == 13 {
		at, unit = time.UnixMilli(n), time.Millisecond
	}
	return Stamp{at.Add(time.Duration(part * float64(unit))).UTC(), true}, nil
}

func (s Stamp) offset() time.Duration {
	_, seconds := s.at.Zone()
	return time.Duration(seconds) * time.Second
}

func (s Stamp) String() string {
	if s.zoned {
		return s.at.Format(time.DateTime + "Z07:00")
	}
	return s.at.Format(time.DateTime)
}
