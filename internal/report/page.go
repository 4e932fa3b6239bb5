package report

import (
	"strings"
	"time"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/value"
)

// pageWidth is in columns. Only a table with long names is wider.
const pageWidth = 80

// page is the text of a report as it is being written.
type page struct {
	strings.Builder
	ink.Palette
}

func (p *page) line(s string) { p.WriteString(strings.TrimRight(s, " ") + "\n") }

func (p *page) heading(title string) { p.line("\n" + p.Bold(title)) }

// hang writes text, which may come from outside, after lead, wrapping it under
// its own first column.
func (p *page) hang(lead, text string, paint func(string) string) {
	const narrowest = 30
	indent := ink.Width(lead)
	for _, line := range ink.Wrap(ink.Safe(text), max(pageWidth-indent, narrowest)) {
		p.line(lead + paint(strings.TrimRight(line, " ")))
		lead = strings.Repeat(" ", indent)
	}
}

func plain(s string) string { return s }

// table writes rows under a header whose first cell is the section's title.
// Names are flush left and figures flush right.
func (p *page) table(header []string, rows [][]string) {
	head := []string{p.Bold(header[0])}
	for _, cell := range header[1:] {
		head = append(head, p.Faint(cell))
	}
	for _, row := range rows {
		row[0] = "  " + row[0]
	}
	rows = append([][]string{head}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ink.Width(cell))
		}
	}
	gap := columnGap(widths)
	p.line("")
	for _, row := range rows {
		line := ink.Pad(row[0], widths[0])
		for i := 1; i < len(row); i++ {
			line += strings.Repeat(" ", gap+widths[i]-ink.Width(row[i])) + row[i]
		}
		p.line(line)
	}
}

// columnGap gives up air between columns before it gives up the page's width.
func columnGap(widths []int) int {
	spare := pageWidth
	for _, w := range widths {
		spare -= w
	}
	return min(max(spare/(len(widths)-1), 1), 3)
}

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
		return ink.Number(float64(int(*share*1e4+0.5))/100) + "%"
	}
	return ink.Number(*share*100) + "%"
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
	return ink.Count(n) + " " + many
}
