// Package termfmt formats text for a terminal: colours, readable numbers, and escaping of untrusted text.
package termfmt

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"charm.land/lipgloss/v2"
	"github.com/dustin/go-humanize"
)

// Palette colours text by its meaning. The zero Palette leaves text as it is.
type Palette struct{ color bool }

// New returns a palette that colours only if color is true.
func New(color bool) Palette { return Palette{color} }

// Good marks what passed or is added.
func (p Palette) Good(s string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Green), s)
}

// Bad marks what failed or is destroyed.
func (p Palette) Bad(s string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Red), s)
}

// Warn marks what changes or needs a second look.
func (p Palette) Warn(s string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Yellow), s)
}

// Faint marks secondary text.
func (p Palette) Faint(s string) string { return p.paint(lipgloss.NewStyle().Faint(true), s) }

// Bold marks a heading.
func (p Palette) Bold(s string) string { return p.paint(lipgloss.NewStyle().Bold(true), s) }

func (p Palette) paint(style lipgloss.Style, s string) string {
	if !p.color || s == "" {
		return s
	}
	// Rendered together, lines would be padded to one width.
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = style.Render(line)
	}
	return strings.Join(lines, "\n")
}

// Safe escapes s so that it prints as one line and cannot control the terminal. Control characters, changes of writing
// direction and invalid UTF-8 become Go escapes.
func Safe(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if (r == utf8.RuneError && size == 1) || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		s = s[size:]
	}
	return b.String()
}

// Width returns the number of columns that s takes, ignoring colour codes.
func Width(s string) int { return lipgloss.Width(s) }

// Pad returns s with spaces after it, to at least width columns.
func Pad(s string, width int) string { return s + strings.Repeat(" ", max(0, width-Width(s))) }

// Wrap breaks s into lines of at most width columns, between words where it can.
func Wrap(s string, width int) []string { return strings.Split(lipgloss.Wrap(s, width, ""), "\n") }

// Count formats a whole number: "1,020".
func Count(n int64) string { return humanize.Comma(n) }

// Number formats v to three significant digits, or as a whole number from 100 up: "0.0333", "12.5", "1,020".
func Number(v float64) string {
	if math.Abs(v) >= 100 {
		return humanize.Commaf(math.Round(v))
	}
	return strconv.FormatFloat(threeDigits(v), 'f', -1, 64)
}

// Millis formats milliseconds to three digits: "0.125ms", "12.3ms", "1.20s". Nil, for no samples, is "-".
func Millis(ms *float64) string {
	if ms == nil {
		return "-"
	}
	v, unit := *ms, "ms"
	if threeDigits(v) >= 1000 {
		v, unit = v/1000, "s"
	}
	decimals := 3
	for limit := 1.0; decimals > 0 && threeDigits(v) >= limit; limit *= 10 {
		decimals--
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + unit
}

func threeDigits(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64) // cannot fail on strconv's own output
	return rounded
}

// Bars are the columns of a sparkline, lowest first.
const Bars = "▁▂▃▄▅▆▇█"

// Bar returns the sparkline column for a height from 0 to 1.
func Bar(height float64) rune {
	bars := []rune(Bars)
	return bars[int(math.Round(height*float64(len(bars)-1)))]
}
