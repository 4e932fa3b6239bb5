package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/state"
)

const knownAfterApply = "known after apply"

// forecast writes the peak, a line for each action, and then what the figures rest on.
func (w *writer) forecast(simulation string, f state.Forecast) {
	shown := figures{}
	parts := peak(f, shown)
	for _, name := range slices.Sorted(maps.Keys(f.Pool)) {
		parts[len(parts)-1] += ";"
		parts = append(parts, w.poolNeed(name, f.Pool[name], shown))
	}
	parts[len(parts)-1] += "."
	w.list("  "+w.Bold("Forecast at peak:"), parts, "")
	rows := [][3]string{{simulationAddress(termfmt.Safe(simulation)), "count", "peak/s"}}
	for _, name := range slices.Sorted(maps.Keys(f.Action)) {
		row, e := [3]string{"action." + termfmt.Safe(name)}, f.Action[name]
		if f.Counted {
			row[1] = shown.of(e.Count, e.CountBasis)
		}
		row[2] = shown.of(e.PeakPerSecond, e.PeakBasis)
		rows = append(rows, row)
	}
	if !f.Counted {
		rows[0][1] = ""
	}
	w.columns(rows)
	for _, note := range append(shown.legend(f.Run), f.Notes...) {
		w.paragraph(termfmt.Safe(note), 2+indentStep, w.Faint)
	}
	w.WriteString("\n")
}

// peak gives the rate and the clients, in parts that a line may break between. What is not known comes last.
func peak(f state.Forecast, shown figures) (parts []string) {
	var known, open []string
	add := func(v *float64, basis state.Basis, unit string) {
		if v == nil {
			open = append(open, unit)
		} else {
			known = append(known, shown.of(v, basis)+" "+unit)
		}
	}
	rate, clients := "actions/s", "clients"
	if f.Now != nil {
		rate += " (now " + termfmt.Count(f.Now.PerSecond) + ")"
		clients += " (now " + termfmt.Count(int64(f.Now.Clients)) + ")"
	}
	add(f.PeakPerSecond, f.PeakBasis, rate)
	add(f.PeakClients, f.ClientsBasis, clients)
	switch len(open) {
	case 0:
		return []string{known[0] + ",", known[1]}
	case 1:
		return []string{known[0] + ";", open[0] + " are " + knownAfterApply}
	}
	return []string{rate + " and " + clients, "are " + knownAfterApply}
}

func (w *writer) poolNeed(name string, need state.PoolNeed, shown figures) string {
	text := poolAddress(termfmt.Safe(name)) + " has " + termfmt.Count(int64(need.Has))
	if need.Needed == nil {
		return text + ", and its need is " + knownAfterApply
	}
	if text += " and needs " + shown.of(need.Needed, need.Basis); *need.Needed > float64(need.Has) {
		return w.Warn(text)
	}
	return text
}

// columns sets names flush left and figures flush right, under a faint first row.
func (w *writer) columns(rows [][3]string) {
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

// figures writes a forecast's, and remembers their bases.
type figures map[state.Basis]bool

func (shown figures) of(v *float64, basis state.Basis) string {
	if shown[basis] = true; v == nil {
		return "(" + knownAfterApply + ")"
	}
	return basis.Prefix() + termfmt.Number(*v)
}

func (shown figures) legend(run string) (lines []string) {
	if shown[state.Exact] {
		lines = append(lines, "Plain figures are exact expectations, if every action succeeds in good time.")
	}
	if shown[state.FromLastRun] {
		lines = append(lines, "~ is estimated from the last run, "+run+", scaled to this load.")
	}
	if shown[state.FromRehearsal] {
		lines = append(lines, "~ is estimated from a rehearsal with the mocks, scaled to this load.")
	}
	return lines
}
