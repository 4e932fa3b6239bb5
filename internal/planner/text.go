package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// Layout, in columns.
const (
	indentStep  = 4
	valueColumn = 44
	pageWidth   = 80
	// longest is the most that is shown of a value, and leadIn how much of that
	// comes before the first difference.
	longest = 72
	leadIn  = 24
)

// Text returns the plan as `simload plan` prints it. It ends in a newline.
func (p Plan) Text(color bool) string {
	w := &writer{Palette: termfmt.New(color)}
	for _, it := range p.items {
		w.item(it, 2)
		w.WriteString("\n")
	}
	for _, name := range slices.Sorted(maps.Keys(p.firings)) {
		fmt.Fprintf(w, "  %s\n\n", firingsText(termfmt.Safe(name), p.firings[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Forecasts)) {
		if _, changes := p.SimulationAction(name); changes {
			w.forecast(name, p.Forecasts[name])
		}
	}
	if len(p.targets) > 0 {
		var targets []string
		for _, target := range p.targets {
			targets = append(targets, w.Bold(termfmt.Safe(target)))
		}
		w.list("  Sends to:", targets, ",")
		w.WriteString("\n")
	}
	for _, note := range slices.Concat(p.warnings, p.scope) {
		w.paragraph(termfmt.Safe(note), 2, w.Warn)
		w.WriteString("\n")
	}
	if p.halted {
		fmt.Fprintf(w, "  %s\n\n", w.Warn("The workspace is halted. Applying lifts the halt."))
	}
	if p.Empty() {
		fmt.Fprintf(w, "%s The load matches the configuration.\n", w.Good("No changes."))
		return w.String()
	}
	n := map[Action]int{}
	for _, c := range p.Changes {
		n[c.Action]++
	}
	fmt.Fprintf(w, "%s %d to add, %d to change, %d to destroy.\n",
		w.Bold("Plan:"), n[Create]+n[Replace], n[Update], n[Delete]+n[Replace])
	return w.String()
}

type writer struct {
	strings.Builder
	termfmt.Palette
}

func (w *writer) item(it item, indent int) {
	mark, name := w.mark(it.action), termfmt.Safe(it.name)
	if it.listed {
		name = w.Bold(name)
	}
	// Marks are set flush right, so that names line up under a wide one.
	line := strings.Repeat(" ", indent+1-termfmt.Width(mark)) + mark + " " + name
	w.detail(line, it, indent+2+indentStep)
	if it.warning != "" {
		w.paragraph(it.warning, indent+2, w.Warn)
	}
	for _, part := range it.parts {
		w.item(part, indent+indentStep)
	}
}

func (w *writer) mark(a Action) string {
	switch a {
	case Create:
		return w.Good("+")
	case Delete:
		return w.Bad("-")
	case Replace:
		return w.Bad("-") + "/" + w.Good("+")
	default:
		return w.Warn("~")
	}
}

// detail writes an item's line with its values: in their column if each fits there, and else under its name, from the column under.
func (w *writer) detail(line string, it item, under int) {
	was, text, note := termfmt.Safe(it.was), termfmt.Safe(it.value), ""
	if !strings.ContainsAny(was+text, termfmt.Bars) { // a curve's summary is short, and needed whole
		was, text = excerpts(was, text)
	}
	if it.note != "" {
		note = "(" + it.note + ")"
	}
	at, widest := max(termfmt.Width(line)+2, valueColumn), max(termfmt.Width(was), termfmt.Width(text), termfmt.Width(note))
	if at+widest > pageWidth && widest > 0 {
		w.WriteString(line + "\n")
		line, at = "", under
	}
	paint := w.Faint
	if it.note == forcesReplacement {
		paint = w.Bad
	}
	lines, arrow := place([]string{line}, at, was, "", plain), ""
	if was != "" {
		arrow = " " + w.Warn("->") + " "
	}
	lines = place(place(lines, at, text, arrow, plain), at, note, "   ", paint)
	w.WriteString(strings.Join(lines, "\n") + "\n")
}

func plain(s string) string { return s }

// place adds a text after what the last line has from column at, or else starts it in that column, with gap hanging before it.
func place(lines []string, at int, text, gap string, paint func(string) string) []string {
	if text == "" {
		return lines
	}
	last := &lines[len(lines)-1]
	if used := termfmt.Width(*last); used > at && used+termfmt.Width(gap+text) <= pageWidth {
		*last += gap + paint(text)
		return lines
	}
	for _, part := range wrap(text, pageWidth-at) {
		if termfmt.Width(lines[len(lines)-1]) > at {
			lines = append(lines, "")
		}
		if last = &lines[len(lines)-1]; *last == "" {
			*last = strings.Repeat(" ", at-termfmt.Width(gap)) + gap
		}
		*last, gap = termfmt.Pad(*last, at)+paint(part), ""
	}
	return lines
}

// wrap leaves a text whole if it has a word that no line could hold, such as an address.
func wrap(text string, width int) []string {
	if termfmt.Width(text) <= width || slices.ContainsFunc(strings.Fields(text), func(word string) bool { return termfmt.Width(word) > width }) {
		return []string{text}
	}
	lines := termfmt.Wrap(text, width)
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func (w *writer) paragraph(text string, indent int, paint func(string) string) {
	for _, line := range wrap(text, pageWidth-indent) {
		w.WriteString(strings.Repeat(" ", indent) + paint(line) + "\n")
	}
}

// list writes parts after a label, and breaks the line only between them.
func (w *writer) list(label string, parts []string, separator string) {
	line := label
	for i, part := range parts {
		if i < len(parts)-1 {
			part += separator
		}
		if i > 0 && termfmt.Width(line)+1+termfmt.Width(part) > pageWidth {
			w.WriteString(line + "\n")
			line = strings.Repeat(" ", indentStep-1)
		}
		line += " " + part
	}
	w.WriteString(line + "\n")
}

// excerpts shortens two values so that the place where they differ still shows.
func excerpts(was, now string) (string, string) {
	a, b := []rune(was), []rune(now)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	from := 0
	if max(len(a), len(b)) > longest {
		from = max(same-leadIn, 0)
	}
	return excerpt(a, from), excerpt(b, from)
}

func excerpt(text []rune, from int) string {
	to := min(from+longest, len(text))
	s := string(text[from:to])
	if from > 0 {
		s = "…" + s
	}
	if to < len(text) {
		s += "…"
	}
	return s
}
