// Package termfmt writes for a terminal: colour, figures for people to read, and
// outside text that must stay text.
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

// Faint marks an aside.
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

// Safe returns s as one line that a terminal shows and does not obey. Control
// characters, changes of writing direction and broken UTF-8 become Go escapes.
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

// Width returns the number of columns that s takes, colour aside.
func Width(s string) int { return lipgloss.Width(s) }

// Pad returns s with spaces after it, to at least width columns.
func Pad(s string, width int) string { return s + strings.Repeat(" ", max(0, width-Width(s))) }

// Wrap breaks s into lines of at most width columns, between words where it can.
func Wrap(s string, width int) []string { return strings.Split(lipgloss.Wrap(s, width, ""), "\n") }

// Count writes a whole number: "1,020".
func Count(n int64) string { return humanize.Comma(n) }

// Number writes a rate or an amount to three digits, or whole if it has more:
// "0.0333", "12.5", "1,020".
func Number(v float64) string {
	if math.Abs(v) >= 100 {
		return humanize.Commaf(math.Round(v))
	}
	return strconv.FormatFloat(threeDigits(v), 'f', -1, 64)
}

// Millis writes a time in milliseconds to three digits: "0.125ms", "12.3ms",
// "1.20s". A figure with no samples is "-".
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
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64) // reads what strconv wrote
	return rounded
}

// Bars are the columns of a sparkline, lowest first.
const Bars = "▁▂▃▄▅▆▇█"

// Bar is the column for a height from 0 to 1.
func Bar(height float64) rune {
	bars := []rune(Bars)
	return bars[int(math.Round(height*float64(len(bars)-1)))]
}
