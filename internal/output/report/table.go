package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// table is a section of figures. Names are flush left and figures flush right.
type table struct {
	// header begins with the section's title, and each row with its name.
	header []string
	rows   [][]string
	// pairs are titles over the last columns, one for every two.
	pairs []string
}

// byName returns a row for each entry, in order of name.
func byName[F any](entries map[string]F, cells func(F) []string) [][]string {
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		rows = append(rows, append([]string{termfmt.Safe(name)}, cells(entries[name])...))
	}
	return rows
}

// withTotal adds a row for the sum, if there is anything to sum.
func (p *page) withTotal(rows [][]string, cells []string) [][]string {
	if len(rows) < 2 {
		return rows
	}
	return append(rows, append([]string{p.Bold("(all)")}, cells...))
}

// table writes t, unless it has no rows.
func (p *page) table(t table) {
	if len(t.rows) == 0 {
		return
	}
	head := []string{p.Bold(t.header[0])}
	for _, cell := range t.header[1:] {
		head = append(head, p.Faint(cell))
	}
	rows := [][]string{head}
	for _, row := range t.rows {
		rows = append(rows, append([]string{"  " + row[0]}, row[1:]...))
	}
	widths, gap := layOut(rows)
	p.line("")
	if len(t.pairs) > 0 {
		p.line(p.Faint(pairTitles(t.pairs, widths, gap)))
	}
	for _, row := range rows {
		line := row[0]
		if termfmt.Width(line) > widths[0] {
			p.line(line)
			line = ""
		}
		line = termfmt.Pad(line, widths[0])
		for i := 1; i < len(row); i++ {
			line += strings.Repeat(" ", gap+widths[i]-termfmt.Width(row[i])) + row[i]
		}
		p.line(line)
	}
}

// layOut keeps to the page's width by giving up air between columns, and then by
// leaving out of the first column the names that need a line of their own.
func layOut(rows [][]string) (widths []int, gap int) {
	widths = make([]int, len(rows[0]))
	spare, gaps := pageWidth, len(widths)-1
	for i := 1; i < len(widths); i++ {
		for _, row := range rows {
			widths[i] = max(widths[i], termfmt.Width(row[i]))
		}
		spare -= widths[i]
	}
	for _, row := range rows {
		if w := termfmt.Width(row[0]); w <= spare-gaps {
			widths[0] = max(widths[0], w)
		}
	}
	return widths, min(max((spare-widths[0])/gaps, 1), 3)
}

// pairTitles centres each title in a rule that spans its two columns.
func pairTitles(titles []string, widths []int, gap int) string {
	first := len(widths) - 2*len(titles)
	line := strings.Repeat(" ", widths[0])
	for _, w := range widths[1:first] {
		line += strings.Repeat(" ", gap+w)
	}
	for i, title := range titles {
		rule := max(widths[first+2*i]+gap+widths[first+2*i+1]-len(title)-2, 0)
		line += strings.Repeat(" ", gap) + strings.Repeat("─", rule/2) + " " + title + " " + strings.Repeat("─", rule-rule/2)
	}
	return strings.TrimRight(line, " ")
}
