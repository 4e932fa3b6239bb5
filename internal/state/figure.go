package state

import (
	"regexp"
	"strings"
)

// Figure is one value under metrics, as JSON text.
type Figure struct {
	Path  string `json:"path"`
	Value string `json:"value"`
}

// A figure is shown with at least so many digits and decimals, which are all that rates and times have.
const (
	shownDigits   = 6
	shownDecimals = 3
)

var (
	fraction = regexp.MustCompile(`^(-?\d+)\.(\d+)(e[-+]?\d+)?$`)
	literal  = regexp.MustCompile(`\b\d[\d.]*`)
)

// Format is the value for people to read beside the condition that read it. A long fraction
// is cut and marked, as in 0.111111…, and never rounded, which could take it to its limit.
// It keeps more digits than any number in the condition has, and ends in one that is not 0.
func (f Figure) Format(condition string) string {
	parts := fraction.FindStringSubmatch(f.Value)
	if parts == nil {
		return f.Value
	}
	digits := shownDigits
	for _, number := range literal.FindAllString(condition, -1) {
		digits = max(digits, significantDigits(number)+1)
	}
	whole, decimals, exponent := parts[1], parts[2], parts[3]
	for n := shownDecimals; n < len(decimals); n++ {
		if cut := whole + "." + decimals[:n]; significantDigits(cut) >= digits && decimals[n-1] != '0' {
			return cut + "…" + exponent
		}
	}
	return f.Value
}

func significantDigits(number string) int {
	return len(strings.TrimLeft(strings.ReplaceAll(number, ".", ""), "-0"))
}
