package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/ink"
)

// Layout, in columns.
const (
	indentStep  = 4
	valueColumn = 44
	// A change wider than oneLine puts its new value under its old one.
	oneLine = 48
	// longest is the most that is shown of a value, and leadIn how much of that
	// comes before the first difference.
	longest = 72
	leadIn  = 24
)

// Text returns the plan as `simload plan` prints it. It ends in a newline.
func (p Plan) Text(color bool) string {
	w := &writer{Palette: ink.New(color)}
	for _, it := range p.items {
		w.item(it, 2)
		w.WriteString("\n")
	}
	for _, name := range slices.Sorted(maps.Keys(p.firings)) {
		fmt.Fprintf(w, "  %s\n\n", firingsText(ink.Safe(name), p.firings[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Forecasts)) {
		if _, changes := p.Simulation(name); changes {
			w.forecast(name, p.Forecasts[name])
		}
	}
	if len(p.targets) > 0 {
		fmt.Fprintf(w, "  Sends to: %s\n\n", w.Bold(ink.Safe(strings.Join(p.targets, ", "))))
	}
	for _, note := range slices.Concat(p.warnings, p.scope) {
		fmt.Fprintf(w, "  %s\n\n", w.Warn(ink.Safe(note)))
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
	ink.Palette
}

func (w *writer) item(it item, indent int) {
	mark, name := w.mark(it.action), ink.Safe(it.name)
	if it.listed {
		name = w.Bold(name)
	}
	// Marks are set flush right, so that names line up under a wide one.
	line := strings.Repeat(" ", indent+1-ink.Width(mark)) + mark + " " + name
	if detail := w.detail(it); detail != "" {
		line = ink.Pad(line+"  ", valueColumn) + detail
	}
	w.WriteString(line + "\n")
	if it.warning != "" {
		w.WriteString(strings.Repeat(" ", indent+2) + w.Warn(it.warning) + "\n")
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

func (w *writer) detail(it item) string {
	was, text := ink.Safe(it.was), ink.Safe(it.value)
	if !strings.ContainsAny(was+text, ink.Bars) { // a curve's summary is short, and needed whole
		was, text = excerpts(was, text)
	}
	if was != "" {
		gap := " "
		if ink.Width(was)+ink.Width(text) > oneLine {
			gap = "\n" + strings.Repeat(" ", valueColumn-len("-> "))
		}
		text = was + gap + w.Warn("->") + " " + text
	}
	if it.note == "" {
		return text
	}
	paint := w.Faint
	if it.note == forcesReplacement {
		paint = w.Bad
	}
	if text != "" {
		text += "   "
	}
	return text + paint("("+it.note+")")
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
