package render

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/state"
)

const (
	// gutter separates the parts of a line, and indents lines.
	gutter = "  "
	// maxNameWidth is the most columns that a name may take up in a panel.
	maxNameWidth = 32
)

// Progress shows the runs, pools or test cases that a command is waiting for. It implements apply.Watcher.
type Progress struct {
	*terminal.Display
	out *Printer
	// warned holds the IDs of the runs whose first error has been shown.
	warned       map[string]bool
	casesShownAt time.Time
}

// NewProgress returns a Progress on standard error.
func (out *Printer) NewProgress() *Progress {
	return &Progress{Display: out.NewDisplay(), out: out, warned: map[string]bool{}}
}

// Notice shows a sentence above the progress.
func (p *Progress) Notice(sentence string) { p.Display.Notice(p.out.named(sentence)) }

// Dashboard shows the dashboard's link. Without a terminal it masks the token, since the output may be a CI log.
func (p *Progress) Dashboard(link string) {
	if !terminal.IsTerminal(os.Stderr) {
		link = terminal.MaskToken(link) + "  `simload status` prints the whole link."
	}
	p.Notice("Dashboard: " + link)
}

// Progress shows some runs, the pools that they use, and some further pools.
func (p *Progress) Progress(runs []status.Run, pools []*state.PoolStatus) {
	var lines []string
	for _, r := range runs {
		if r.Ends && r.Live.Problem != "" && !p.warned[r.ID] {
			p.warned[r.ID] = true
			p.Notice(fmt.Sprintf("%s has its first errors: %s", r.Simulation, r.Live.Problem))
		}
		lines = append(lines, runSummaryLine(p.Palette, r))
		for _, record := range r.Pools {
			if !slices.Contains(pools, record) {
				pools = append(pools, record)
			}
		}
	}
	if p.Redraws {
		columns, rows := terminal.ScreenSize()
		p.Show(panels(p.Palette, runs, pools, columns, rows))
		return
	}
	for _, record := range pools {
		lines = append(lines, poolLine(p.Palette, record))
	}
	p.Show(lines)
}

// Pool shows one pool.
func (p *Progress) Pool(record *state.PoolStatus) { p.Show([]string{poolLine(p.Palette, record)}) }

// Cases shows how many of a test's fault cases have run. The last count is always shown.
func (p *Progress) Cases(test string, done, known int) {
	line := fmt.Sprintf("%s: %s of %s cases", termfmt.Safe(test), formatCount(done), formatCount(known))
	if !p.Redraws && done == known && known > 1 {
		fmt.Fprintln(os.Stderr, line)
	} else if done == known || time.Since(p.casesShownAt) >= 50*time.Millisecond {
		p.casesShownAt = time.Now()
		p.Show([]string{line})
	}
}

func formatCount(n int) string { return termfmt.Count(int64(n)) }

// panels draws a panel for each run and pool if they all fit in the rows, and otherwise one line for each.
func panels(palette termfmt.Palette, runs []status.Run, pools []*state.PoolStatus, columns, rows int) []string {
	p := panel{palette: palette, columns: min(columns, terminal.MaxWidth) - 1}
	var full, brief []string
	for _, r := range runs {
		full, brief = append(full, p.run(r)...), append(brief, p.brief(r))
	}
	for _, record := range pools {
		parts := poolParts(palette, record)
		parts[0] = p.name(state.PoolAddress(record.Name))
		full, brief = append(full, p.fill("", parts)...), append(brief, poolLine(palette, record))
	}
	if len(full) < rows {
		return full
	}
	return brief
}

// panel draws a run or a pool in a few lines, none wider than columns, from parts: texts that are never split.
type panel struct {
	palette termfmt.Palette
	columns int
	// wholeNames turns off the shortening of names, for a panel that is printed once and may be copied from.
	wholeNames bool
}

func (p panel) run(r status.Run) []string {
	if r.StaleFor > 0 {
		return p.fill("", p.staleParts(r))
	}
	lines := p.fill("", append([]string{p.name(r.Simulation)}, timeParts(p.palette, r)...))
	if r.Phase == state.Starting {
		return lines
	}
	if curve := p.curve(r.Position); curve != "" {
		lines = append(lines, gutter+curve)
	}
	lines = append(lines, p.fill(gutter, loadParts(r))...)
	lines = append(lines, p.fill(gutter, trafficParts(p.palette, r))...)
	for _, parts := range queueParts(p.palette, r) {
		lines = append(lines, p.fill(gutter, parts)...)
	}
	for _, g := range breachedGuardrails(r) {
		lines = append(lines, p.fill(gutter, breachParts(p.palette, g))...)
	}
	for _, f := range faultsInForce(r) {
		lines = append(lines, p.fill(gutter, []string{faultText(p.palette, f), termfmt.Safe(f.Effect)})...)
	}
	return lines
}

// brief draws a run on one line, for when its panel does not fit. The line may be cut, so important parts come first.
func (p panel) brief(r status.Run) string {
	if r.StaleFor > 0 {
		return strings.Join(p.staleParts(r), gutter)
	}
	parts := []string{p.name(r.Simulation)}
	if len(breachedGuardrails(r)) > 0 {
		parts = append(parts, p.palette.Bad("breached"))
	}
	if len(faultsInForce(r)) > 0 {
		parts = append(parts, p.palette.Warn("fault in force"))
	}
	parts = append(parts, phaseText(p.palette, r))
	if r.Phase != state.Starting {
		requestParts := trafficParts(p.palette, r)
		parts = slices.Concat(parts, requestParts[len(requestParts)-1:], requestParts[:len(requestParts)-2], loadParts(r))
	}
	return strings.Join(parts, gutter)
}

// staleParts replaces the panel of a run whose agents have stopped storing samples.
func (p panel) staleParts(r status.Run) []string {
	silence := "no figures for " + value.FormatDuration(r.StaleFor.Truncate(time.Second))
	return []string{p.name(r.Simulation), p.palette.Warn(silence), "its agents are dead, frozen or unable to write"}
}

// name shortens a long name in the middle, since the names of for_each instances differ at the end.
func (p panel) name(name string) string {
	name = termfmt.Safe(name)
	if width, maxWidth := termfmt.Width(name), min(maxNameWidth, max(p.columns/2, 8)); width > maxWidth && !p.wholeNames {
		name = ansi.Truncate(name, maxWidth/2, "…") + ansi.TruncateLeft(name, width-maxWidth/2, "")
	}
	return p.palette.Bold(name)
}

// fill joins parts into lines, and starts a new line when a part does not fit.
func (p panel) fill(indent string, parts []string) (lines []string) {
	for _, part := range parts {
		if last := len(lines) - 1; last >= 0 && termfmt.Width(lines[last]+gutter+part) <= p.columns {
			lines[last] += gutter + part
		} else {
			lines, indent = append(lines, ansi.Truncate(indent+part, p.columns, "…")), gutter
		}
	}
	return lines
}

// curve draws the desired load over time as bars, with a mark at the present.
func (p panel) curve(c state.CurvePosition) string {
	width := min(p.columns-len(gutter)-1, len(c.Outline))
	if width < 1 || c.Length <= 0 {
		return ""
	}
	bars := make([]rune, width)
	for i := range bars {
		high := slices.Max(c.Outline[i*len(c.Outline)/width : (i+1)*len(c.Outline)/width])
		bars[i] = termfmt.Bar(float64(high) / math.MaxUint8)
	}
	at := int(math.Round(float64(width) * float64(c.At) / float64(c.Length)))
	return string(bars[:at]) + p.palette.Warn("┃") + p.palette.Faint(string(bars[at:]))
}

// runSummaryLine describes a run on one line of any length, for output that is not a terminal.
func runSummaryLine(p termfmt.Palette, r status.Run) string {
	parts := append([]string{p.Bold(termfmt.Safe(r.Simulation))}, timeParts(p, r)...)
	if r.Phase != state.Starting {
		parts = slices.Concat(parts, loadParts(r), trafficParts(p, r), slices.Concat(queueParts(p, r)...))
	}
	for _, g := range breachedGuardrails(r) {
		parts = append(parts, breachParts(p, g)[0])
	}
	for _, f := range faultsInForce(r) {
		parts = append(parts, faultText(p, f))
	}
	return strings.Join(parts, gutter)
}

func phaseText(p termfmt.Palette, r status.Run) string {
	phase := string(r.Phase)
	if r.Phase == state.Starting {
		return phase
	}
	if r.Phase == state.Holding {
		phase = p.Warn(phase)
	}
	return phase + " " + value.FormatDuration(r.Elapsed.Round(time.Second))
}

func timeParts(p termfmt.Palette, r status.Run) []string {
	parts := []string{phaseText(p, r)}
	if c := r.Position; c.Left != nil && r.Phase.Active() {
		remaining := value.FormatDuration(c.Left.Round(time.Second)) + " left"
		if c.AtMost {
			remaining = "at most " + remaining
		}
		parts = append(parts, remaining)
	}
	return parts
}

// loadParts compares the actual load with the desired load: clients of closed populations, and arrivals of open ones.
func loadParts(r status.Run) (parts []string) {
	if r.Phase.Ended() {
		return nil
	}
	var closed state.Level
	var open state.Arrivals
	var inSession int
	hasClosed := len(r.Position.Arrivals) == 0
	for name, level := range r.Populations {
		if _, isOpen := r.Position.Arrivals[name]; isOpen {
			inSession += level.Active
		} else {
			closed = closed.Plus(level)
			hasClosed = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Position.Arrivals)) {
		a := r.Position.Arrivals[name]
		open.Wanted += a.Wanted
		open.Started += a.Started
	}
	if hasClosed {
		parts = append(parts, clientsText(closed))
	}
	if len(r.Position.Arrivals) > 0 {
		parts = append(parts, arrivalsText(open), formatCount(inSession)+" in session")
	}
	return parts
}

func clientsText(level state.Level) string {
	return fmt.Sprintf("%s of %s clients", formatCount(level.Active), formatCount(level.Desired))
}

func arrivalsText(a state.Arrivals) string {
	return fmt.Sprintf("%s of %s arrivals/s", termfmt.Count(a.Started), termfmt.Number(a.Wanted))
}

// trafficParts describes a run's requests. The last two parts are always the numbers sent and failed.
func trafficParts(p termfmt.Palette, r status.Run) (parts []string) {
	if !r.Phase.Ended() {
		parts = append(parts, termfmt.Count(r.Live.PerSecond)+"/s", "p99 "+termfmt.Millis(r.Live.P99Millis))
	}
	failed := termfmt.Count(r.Live.Failed) + " failed"
	if r.Live.Failed > 0 {
		failed = p.Bad(failed)
	}
	return append(parts, termfmt.Count(r.Live.Count)+" sent", failed)
}

// queueParts describes each queue of a run that has not ended.
func queueParts(p termfmt.Palette, r status.Run) (all [][]string) {
	if r.Phase.Ended() {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.Live.Queues)) {
		q := r.Live.Queues[name]
		parts := []string{"queue." + termfmt.Safe(name) + " holds " + termfmt.Count(q.Left)}
		if q.Left > 0 {
			parts = append(parts, "oldest "+termfmt.Millis(&q.OldestMillis))
		}
		if q.Waiting > 0 {
			parts = append(parts, termfmt.Count(q.Waiting)+" waiting")
		}
		if q.Dropped > 0 {
			parts = append(parts, p.Bad(termfmt.Count(q.Dropped)+" dropped"))
		}
		all = append(all, parts)
	}
	return all
}

func breachedGuardrails(r status.Run) []state.GuardrailStatus {
	return slices.DeleteFunc(slices.Clone(r.Guardrails), func(g state.GuardrailStatus) bool {
		return r.Phase.Ended() || g.Holds == nil || *g.Holds
	})
}

func breachParts(p termfmt.Palette, g state.GuardrailStatus) []string {
	parts := []string{p.Bad(fmt.Sprintf("breached guardrail %s (%s)", termfmt.Safe(g.Name), g.OnBreach))}
	for _, f := range g.Figures {
		parts = append(parts, termfmt.Safe(f.Path+" = "+f.Format(g.Condition)))
	}
	if g.Error != "" {
		parts = append(parts, termfmt.Safe(g.Error))
	}
	return parts
}

func faultsInForce(r status.Run) []report.Fault {
	return slices.DeleteFunc(report.NewFaults(r.Run), func(f report.Fault) bool { return !r.FaultInForce(f.Name) })
}

func faultText(p termfmt.Palette, f report.Fault) string {
	return p.Warn("fault." + termfmt.Safe(f.Name) + " in force")
}
