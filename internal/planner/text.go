package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/state"
)

// Layout, in columns.
const (
	indentStep  = 4
	valueColumn = 44
	pageWidth   = 80
	// maxValueWidth limits how much of a value is shown. contextWidth of that comes before the first difference.
	maxValueWidth = 72
	contextWidth  = 24
)

// Text returns the plan as `simload plan` prints it after MovesText. It ends in a newline.
func (p Plan) Text(color bool) string {
	w := &writer{Palette: termfmt.New(color)}
	for _, ln := range p.lines {
		w.writeLine(ln, 2)
		w.WriteString("\n")
	}
	for _, name := range slices.Sorted(maps.Keys(p.firings)) {
		fmt.Fprintf(w, "  %s\n\n", firingsText(termfmt.Safe(name), p.firings[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Forecasts)) {
		if _, changes := p.SimulationAction(name); changes {
			w.writeForecast(name, p.Forecasts[name])
		}
	}
	if len(p.destinations) > 0 {
		w.writeList("  Sends to:", painted(p.destinations, w.Bold), ",")
		w.WriteString("\n")
	}
	for _, note := range slices.Concat(p.warnings, p.scopeNotes) {
		w.writeParagraph(termfmt.Safe(note), 2, w.Warn)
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

func (w *writer) writeLine(ln line, indent int) {
	mark, name := w.mark(ln.action), termfmt.Safe(ln.name)
	if ln.isChange {
		name = w.Bold(name)
	}
	// Marks are aligned right, so that names line up under the wider "-/+".
	head := strings.Repeat(" ", indent+1-termfmt.Width(mark)) + mark + " " + name
	w.writeValues(head, ln, indent+2+indentStep)
	if ln.warning != "" {
		w.writeParagraph(ln.warning, indent+2, w.Warn)
	}
	for _, child := range ln.children {
		w.writeLine(child, indent+indentStep)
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

// writeValues writes a line's head (its mark and name), values and note. They go in the value column if each fits
// there, and otherwise on the next line, from fallbackColumn.
func (w *writer) writeValues(head string, ln line, fallbackColumn int) {
	old, text, note := termfmt.Safe(ln.oldValue), termfmt.Safe(ln.value), ""
	if !strings.ContainsAny(old+text, termfmt.Bars) { // a curve's summary is short, and must not be cut
		old, text = excerpts(old, text)
	}
	if ln.note != "" {
		note = "(" + ln.note + ")"
	}
	at, widest := max(termfmt.Width(head)+2, valueColumn),
		max(termfmt.Width(old), termfmt.Width(text), termfmt.Width(note))
	if at+widest > pageWidth && widest > 0 {
		w.WriteString(head + "\n")
		head, at = "", fallbackColumn
	}
	paint := w.Faint
	if ln.note == forcesReplacement {
		paint = w.Bad
	}
	lines, arrow := placeText([]string{head}, at, old, "", unpainted), ""
	if old != "" {
		arrow = " " + w.Warn("->") + " "
	}
	lines = placeText(placeText(lines, at, text, arrow, unpainted), at, note, "   ", paint)
	w.WriteString(strings.Join(lines, "\n") + "\n")
}

func unpainted(s string) string { return s }

// placeText appends gap and text to the last line if they fit after column at. Otherwise it starts the text at that
// column on a new line, with gap just before it.
func placeText(lines []string, at int, text, separator string, paint func(string) string) []string {
	if text == "" {
		return lines
	}
	last := &lines[len(lines)-1]
	if used := termfmt.Width(*last); used > at && used+termfmt.Width(separator+text) <= pageWidth {
		*last += separator + paint(text)
		return lines
	}
	for _, part := range wrap(text, pageWidth-at) {
		if termfmt.Width(lines[len(lines)-1]) > at {
			lines = append(lines, "")
		}
		last = &lines[len(lines)-1]
		if *last == "" {
			*last = strings.Repeat(" ", at-termfmt.Width(separator)) + separator
		}
		*last, separator = termfmt.Pad(*last, at)+paint(part), ""
	}
	return lines
}

// wrap breaks a text into lines. It leaves the text whole if one of its words, such as a URL, is wider than a line.
func wrap(text string, width int) []string {
	if termfmt.Width(text) <= width || slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		return termfmt.Width(word) > width
	}) {
		return []string{text}
	}
	lines := termfmt.Wrap(text, width)
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func (w *writer) writeParagraph(text string, indent int, paint func(string) string) {
	for _, line := range wrap(text, pageWidth-indent) {
		w.WriteString(strings.Repeat(" ", indent) + paint(line) + "\n")
	}
}

// writeList writes parts after a label, and breaks the line only between them.
func (w *writer) writeList(label string, parts []string, separator string) {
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

// excerpts shortens two values, keeping the place where they first differ.
func excerpts(old, now string) (string, string) {
	a, b := []rune(old), []rune(now)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	from := 0
	if max(len(a), len(b)) > maxValueWidth {
		from = max(same-contextWidth, 0)
	}
	return excerpt(a, from), excerpt(b, from)
}

func excerpt(text []rune, from int) string {
	to := min(from+maxValueWidth, len(text))
	s := string(text[from:to])
	if from > 0 {
		s = "…" + s
	}
	if to < len(text) {
		s += "…"
	}
	return s
}

const knownAfterApply = "known after apply"

// writeForecast writes a simulation's peak, a row for each action, and what the figures are based on.
func (w *writer) writeForecast(simulation string, f state.Forecast) {
	bases := usedBases{}
	parts := peakText(f, bases)
	for _, name := range slices.Sorted(maps.Keys(f.Pool)) {
		parts[len(parts)-1] += ";"
		parts = append(parts, w.poolNeed(name, f.Pool[name], bases))
	}
	parts[len(parts)-1] += "."
	w.writeList("  "+w.Bold("Forecast at peak:"), parts, "")
	rows := [][3]string{{simulationAddress(termfmt.Safe(simulation)), "count", "peak/s"}}
	for _, name := range slices.Sorted(maps.Keys(f.Action)) {
		row, e := [3]string{"action." + termfmt.Safe(name)}, f.Action[name]
		if f.HasTotals {
			row[1] = bases.format(e.Count, e.CountBasis)
		}
		row[2] = bases.format(e.PeakPerSecond, e.PeakBasis)
		rows = append(rows, row)
	}
	if !f.HasTotals {
		rows[0][1] = ""
	}
	w.writeTable(rows)
	for _, note := range append(bases.legend(f.Run), f.Notes...) {
		w.writeParagraph(termfmt.Safe(note), 2+indentStep, w.Faint)
	}
	w.WriteString("\n")
}

// peakText returns the peak rate and clients, in parts between which a line may break. Unknown figures come last.
func peakText(f state.Forecast, bases usedBases) (parts []string) {
	var known, unknown []string
	add := func(v *float64, basis state.Basis, unit string) {
		if v == nil {
			unknown = append(unknown, unit)
		} else {
			known = append(known, bases.format(v, basis)+" "+unit)
		}
	}
	rate, clients := "actions/s", "clients"
	if f.Now != nil {
		rate += " (now " + termfmt.Count(f.Now.PerSecond) + ")"
		clients += " (now " + termfmt.Count(int64(f.Now.Clients)) + ")"
	}
	add(f.PeakPerSecond, f.PeakBasis, rate)
	add(f.PeakClients, f.ClientsBasis, clients)
	switch len(unknown) {
	case 0:
		return []string{known[0] + ",", known[1]}
	case 1:
		return []string{known[0] + ";", unknown[0] + " are " + knownAfterApply}
	}
	return []string{rate + " and " + clients, "are " + knownAfterApply}
}

func (w *writer) poolNeed(name string, need state.PoolNeed, bases usedBases) string {
	text := poolAddress(termfmt.Safe(name)) + " has " + termfmt.Count(int64(need.Usable))
	if need.Needed == nil {
		return text + ", and its need is " + knownAfterApply
	}
	text += " and needs " + bases.format(need.Needed, need.Basis)
	if *need.Needed > float64(need.Usable) {
		return w.Warn(text)
	}
	return text
}

// writeTable writes a table with a faint header row, names aligned left and figures aligned right.
func (w *writer) writeTable(rows [][3]string) {
	var widths [3]int
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], termfmt.Width(cell))
		}
	}
	for n, row := range rows {
		line := termfmt.Pad(row[0], widths[0])
		for i := 1; i < len(row); i++ {
			if widths[i] > 0 {
				line += strings.Repeat(" ", 3+widths[i]-termfmt.Width(row[i])) + row[i]
			}
		}
		if n == 0 {
			line = w.Faint(line)
		}
		w.WriteString("      " + line + "\n")
	}
}

// usedBases formats the figures of a forecast, and records each one's basis (exact or estimated) for the legend.
type usedBases map[state.Basis]bool

func (bases usedBases) format(v *float64, basis state.Basis) string {
	bases[basis] = true
	if v == nil {
		return "(" + knownAfterApply + ")"
	}
	return basis.Prefix() + termfmt.Number(*v)
}

func (bases usedBases) legend(run string) (lines []string) {
	if bases[state.Exact] {
		lines = append(lines, "Plain figures are exact expectations, if every action succeeds in good time.")
	}
	if bases[state.FromLastRun] {
		lines = append(lines, "~ is estimated from the last run, "+run+", scaled to this load.")
	}
	if bases[state.FromRehearsal] {
		lines = append(lines, "~ is estimated from a rehearsal with the mocks, scaled to this load.")
	}
	return lines
}
