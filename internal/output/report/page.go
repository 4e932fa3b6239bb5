package report

import (
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
)

// pageWidth is in columns. Only a name that is itself longer goes beyond it.
const pageWidth = 80

// page is the text of a report as it is being written.
type page struct {
	strings.Builder
	termfmt.Palette
}

func (p *page) line(s string) { p.WriteString(strings.TrimRight(s, " ") + "\n") }

func (p *page) heading(title string) { p.line("\n" + p.Bold(title)) }

// hang writes text, which may come from outside, after lead, wrapping it under
// its own first column.
func (p *page) hang(lead, text string, paint func(string) string) {
	const narrowest = 30
	indent := termfmt.Width(lead)
	for _, line := range termfmt.Wrap(termfmt.Safe(text), max(pageWidth-indent, narrowest)) {
		p.line(lead + paint(strings.TrimRight(line, " ")))
		lead = strings.Repeat(" ", indent)
	}
}

func plain(s string) string { return s }

// percent never rounds some to none, nor most to all.
func percent(share *float64) string {
	switch {
	case share == nil:
		return "-"
	case *share > 0 && *share < 0.0001:
		return "<0.01%"
	case *share > 0.999 && *share < 1:
		return ">99.9%"
	case *share < 0.01:
		return termfmt.Number(float64(int(*share*1e4+0.5))/100) + "%"
	}
	return termfmt.Number(*share*100) + "%"
}

// span writes seconds as a duration, to a precision that suits its length.
func span(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	}
	return value.FormatDuration(d)
}

func counted(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return termfmt.Count(n) + " " + many
}
