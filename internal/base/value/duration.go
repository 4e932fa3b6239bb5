package value

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// None of these quotes the text, which may be a secret.
var (
	errNoUnit      = errors.New(`a duration needs a unit, as in "5s" or "250ms"`)
	errNegative    = errors.New("a duration cannot be negative")
	errNotDuration = errors.New(`a duration such as "250ms", "1h30m" or "7d" is required, of at most 292 years`)
)

// ParseDuration reads Go's durations, with a number of days ("d") in front if wanted.
func ParseDuration(s string) (time.Duration, error) {
	if strings.HasPrefix(s, "-") {
		return 0, errNegative
	}
	if s != "" && strings.Trim(s, "0123456789.") == "" && s != "0" {
		return 0, errNoUnit
	}
	var days time.Duration
	if count, rest, ok := strings.Cut(s, "d"); ok {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || strings.ContainsAny(count, "hms") || hours > math.MaxInt64/24 {
			return 0, errNotDuration
		}
		if days, s = 24*hours, rest; s == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 || d > math.MaxInt64-days {
		return 0, errNotDuration
	}
	return days + d, nil
}

// FormatDuration writes d exactly and without empty units: "1h30m", "35s", "250ms", "7d".
func FormatDuration(d time.Duration) string {
	if d < time.Minute {
		return d.String()
	}
	var text []byte
	for i, unit := range [...]time.Duration{day, time.Hour, time.Minute} {
		if d >= unit {
			text = append(strconv.AppendInt(text, int64(d/unit), 10), "dhm"[i])
			d %= unit
		}
	}
	if d > 0 {
		text = append(text, d.String()...)
	}
	return string(text)
}
