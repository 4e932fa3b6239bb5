package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// An action that ran minExpectedCount times in one run is unlikely to be missing from the other by chance.
const minExpectedCount = 5

// CompareVerdict is the result of checking one figure, or a whole comparison, against the -fail-over limit.
type CompareVerdict string

// The verdicts. TooFew applies only to a figure.
const (
	Passed       CompareVerdict = "passed"
	Regressed    CompareVerdict = "regressed"
	TooFew       CompareVerdict = "too_few"
	Inconclusive CompareVerdict = "inconclusive"
)

// Comparison is run B against its baseline A, as `simload compare -json` prints it.
type Comparison struct {
	FormatVersion int         `json:"format_version"`
	A             ComparedRun `json:"a"`
	B             ComparedRun `json:"b"`
	// FailOver is a share: 0.1 is 10%. Without it nothing is judged, and there is no Result.
	FailOver *float64       `json:"fail_over"`
	Result   CompareVerdict `json:"result,omitempty"`
	// Doubts are the reasons why the runs cannot show that nothing regressed.
	Doubts []string `json:"doubts"`
	// Notes say how the runs differ in what they were run against. They do not affect Result.
	Notes []string `json:"notes"`
	// Total is never judged, since it moves with the mix of actions.
	Total   Differences            `json:"total"`
	Actions map[string]Differences `json:"actions"`
	OnlyInA []string               `json:"only_in_a"`
	OnlyInB []string               `json:"only_in_b"`

	Queues map[string]QueueDifferences `json:"queues"`
}

// ComparedRun identifies one of the two runs.
type ComparedRun struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	Result     state.Result `json:"result"`
	Reason     string       `json:"reason"`
	DurationS  float64      `json:"duration_s"`
	Window     *Window      `json:"window,omitempty"`
	Destination
}

// Differences holds the figures of one action, or of all, in both runs. The percentiles are of latency.
type Differences struct {
	Count     Difference `json:"count"`
	PerSecond Difference `json:"per_second"`
	ErrorRate Difference `json:"error_rate"`
	// InterruptedRate is the share of attempts that were cut short without an answer.
	InterruptedRate Difference `json:"interrupted_rate"`
	P50             Difference `json:"p50_ms"`
	P95             Difference `json:"p95_ms"`
	P99             Difference `json:"p99_ms"`
}

// Difference is one figure in both runs.
type Difference struct {
	A *float64 `json:"a"`
	B *float64 `json:"b"`
	// Change is a share of A. It is nil if a figure is missing, or rose from 0.
	Change  *float64       `json:"change"`
	Verdict CompareVerdict `json:"verdict,omitempty"`
}

// Compare returns the differences from a to b. If failOver is set, it also judges them.
func Compare(a, b Report, failOver *float64) Comparison {
	c := Comparison{
		FormatVersion: formatVersion, A: a.comparedRun(), B: b.comparedRun(), FailOver: failOver,
		Notes:   compareDestinations(a.Destination, b.Destination),
		Total:   newDifferences(a.Metrics.Figures, b.Metrics.Figures),
		Actions: map[string]Differences{}, Doubts: []string{}, OnlyInA: []string{}, OnlyInB: []string{},
		Queues: compareQueues(a.Metrics.Queue, b.Metrics.Queue),
	}
	c.checkRunResult("A", a.Result)
	c.checkRunResult("B", b.Result)
	names := slices.AppendSeq(slices.Collect(maps.Keys(a.Metrics.Action)), maps.Keys(b.Metrics.Action))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c.addAction(name, &a, &b)
	}
	if failOver != nil {
		c.setResult()
	}
	return c
}

func (r *Report) comparedRun() ComparedRun {
	destination := Destination{r.Workspace, append([]string{}, r.Hosts...)} // a saved report may have no list
	return ComparedRun{r.Run, r.Simulation, r.Result, r.Reason, r.DurationS, r.Window, destination}
}

// compareDestinations returns a sentence for each difference. A run of the first release has nothing to compare.
func compareDestinations(a, b Destination) []string {
	notes := []string{}
	if a.Workspace == "" || b.Workspace == "" {
		return notes
	}
	if a.Workspace != b.Workspace {
		notes = append(notes, fmt.Sprintf("A ran in workspace %s, and B in workspace %s", a.Workspace, b.Workspace))
	}
	if !slices.Equal(a.Hosts, b.Hosts) {
		list := func(hosts []string) string { return cmp.Or(strings.Join(hosts, ", "), "no named host") }
		notes = append(notes, fmt.Sprintf("A ran against %s, and B against %s", list(a.Hosts), list(b.Hosts)))
	}
	return notes
}

func (c *Comparison) addDoubt(format string, args ...any) {
	c.Doubts = append(c.Doubts, fmt.Sprintf(format, args...))
}

func (c *Comparison) checkRunResult(side string, result state.Result) {
	switch result {
	case state.ResultPassed, state.ResultFailed:
	case state.ResultRunning:
		c.addDoubt("run %s has not ended", side)
	default:
		c.addDoubt("run %s was stopped early, or has a gap", side)
	}
}

func (c *Comparison) addAction(name string, runA, runB *Report) {
	a, declaredInA := runA.Metrics.Action[name]
	b, declaredInB := runB.Metrics.Action[name]
	switch {
	case a.Count > 0 && b.Count > 0:
		d := newDifferences(a, b)
		if c.FailOver != nil {
			j := actionJudge{a: a, b: b, limit: *c.FailOver}
			j.unpaced = runB.hasNote(Uncorrected) || runB.hasNote(UncorrectedStall)
			j.newStall = runB.hasNote(UncorrectedStall) && !runA.hasNote(UncorrectedStall)
			j.judge(&d)
		}
		c.Actions[name] = d
		c.checkActionSamples(name, a, b)
	case a.Count > 0:
		c.OnlyInA = append(c.OnlyInA, name)
		if a.Count >= minExpectedCount || !declaredInB {
			c.addDoubt("%s ran %s in A and never in B", name, Pluralize(a.Count, "time", "times"))
		}
	case b.Count > 0:
		c.OnlyInB = append(c.OnlyInB, name)
		if b.Count >= minExpectedCount || !declaredInA {
			c.addDoubt("%s ran %s in B and never in A, so it has no baseline", name, Pluralize(b.Count, "time", "times"))
		}
	}
}

func (c *Comparison) checkActionSamples(name string, a, b metrics.Figures) {
	switch {
	case endedCount(a) >= minSamples && endedCount(b) < minSamples:
		c.addDoubt("%s ended %s in A but %s in B, too few to judge",
			name, Pluralize(endedCount(a), "time", "times"), Pluralize(endedCount(b), "time", "times"))
	case a.OK == 0 && a.Failed >= minSamples:
		c.addDoubt("%s never succeeded in A, so its times there are no baseline", name)
	}
}

func (c *Comparison) setResult() {
	regressed := len(c.figuresWith(Regressed)) > 0 || c.newlyFailed()
	if c.B.Result == state.ResultFailed && !c.newlyFailed() {
		c.addDoubt("run B failed: %s", c.B.Reason)
	}
	for _, figures := range listByAction(c.figuresWith(Inconclusive)) {
		c.addDoubt("%s is worse by over the limit, but that may be noise or a different load; "+
			"compare longer runs of the same load", figures)
	}
	if !regressed && len(c.figuresWith(Passed)) == 0 {
		c.addDoubt("no action ended %d times in both runs", minSamples)
	}
	switch {
	case regressed:
		c.Result = Regressed
	case len(c.Doubts) > 0:
		c.Result = Inconclusive
	default:
		c.Result = Passed
	}
}

func (c *Comparison) newlyFailed() bool {
	return c.A.Result == state.ResultPassed && c.B.Result == state.ResultFailed
}

// figuresWith returns the names of the figures that have a verdict, by action.
func (c *Comparison) figuresWith(verdict CompareVerdict) map[string][]string {
	all := map[string][]string{}
	for action, d := range c.Actions {
		for _, f := range d.figures() {
			if f.Verdict == verdict {
				all[action] = append(all[action], f.name)
			}
		}
	}
	return all
}

func endedCount(f metrics.Figures) int64 { return f.OK + f.Failed }

func attemptedCount(f metrics.Figures) int64 { return endedCount(f) + f.Interrupted }

func interruptedRate(f metrics.Figures) *float64 {
	if attemptedCount(f) == 0 {
		return nil
	}
	return new(float64(f.Interrupted) / float64(attemptedCount(f)))
}

func newDifferences(a, b metrics.Figures) Differences {
	return Differences{
		Count:           newDifference(new(float64(a.Count)), new(float64(b.Count))),
		PerSecond:       newDifference(&a.PerSecond, &b.PerSecond),
		ErrorRate:       newDifference(a.ErrorRate, b.ErrorRate),
		InterruptedRate: newDifference(interruptedRate(a), interruptedRate(b)),
		P50:             newDifference(a.Latency.P50, b.Latency.P50),
		P95:             newDifference(a.Latency.P95, b.Latency.P95),
		P99:             newDifference(a.Latency.P99, b.Latency.P99),
	}
}

func newDifference(a, b *float64) Difference {
	d := Difference{A: a, B: b}
	switch {
	case a == nil || b == nil:
	case *a == *b:
		d.Change = new(0.0)
	case *a > 0:
		d.Change = new(roundOff((*b - *a) / *a))
	}
	return d
}

// roundOff removes floating-point error, which would put a rise of exactly the limit over it.
func roundOff(v float64) float64 { return math.Round(v*1e9) / 1e9 }

type comparedFigure struct {
	Difference
	name   string
	format func(*float64) string
}

func (d Differences) figures() []comparedFigure {
	number := func(v *float64) string { return termfmt.Number(*v) }
	return []comparedFigure{
		{d.Count, "count", number}, {d.PerSecond, "rate/s", number}, {d.ErrorRate, "errors", formatPercent},
		{d.InterruptedRate, interruptedColumn, formatPercent},
		{d.P50, "p50", termfmt.Millis}, {d.P95, "p95", termfmt.Millis}, {d.P99, "p99", termfmt.Millis},
	}
}

const interruptedColumn = "interrupted"

// columns returns the figures to show. It leaves out interrupted attempts if neither run had any.
func (c *Comparison) columns(d Differences) []comparedFigure {
	isPositive := func(v *float64) bool { return v != nil && *v > 0 }
	if all := c.Total.InterruptedRate; isPositive(all.A) || isPositive(all.B) {
		return d.figures()
	}
	return slices.DeleteFunc(d.figures(), func(f comparedFigure) bool { return f.name == interruptedColumn })
}

// Text returns the comparison for a terminal, starting with its result if it has one.
func (c Comparison) Text(color bool) string {
	w := &textWriter{Palette: termfmt.New(color)}
	w.compareResult(&c)
	w.comparedRun("A", c.A)
	w.comparedRun("B", c.B)
	w.warningList("The runs differ in where they ran", c.Notes)
	names := mapSlice(c.columns(c.Total), func(f comparedFigure) string { return f.name })
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(c.Actions)) {
		rows = append(rows, w.differenceRows(termfmt.Safe(name), c.columns(c.Actions[name]))...)
	}
	if len(c.Actions) != 1 || len(c.OnlyInA)+len(c.OnlyInB) > 0 {
		rows = append(rows, w.differenceRows(w.Bold("(all)"), c.columns(c.Total))...)
	}
	w.table(table{header: append([]string{"Actions", ""}, names...), rows: rows})
	w.comparedQueues(c.Queues)
	w.warningList("Only in A", c.OnlyInA)
	w.warningList("Only in B", c.OnlyInB)
	w.warningList("Not judged, with too few samples", listByAction(c.figuresWith(TooFew)))
	w.warningList("Doubts", c.Doubts)
	return w.String()
}

func (w *textWriter) compareResult(c *Comparison) {
	if c.FailOver == nil {
		return
	}
	label, limit := strings.ToUpper(string(c.Result))+"  ", termfmt.Number(*c.FailOver*100)+"%"
	switch c.Result {
	case Regressed:
		var reasons []string
		if worse := listByAction(c.figuresWith(Regressed)); len(worse) > 0 {
			reasons = append(reasons, "worse by over "+limit+": "+strings.Join(worse, "; "))
		}
		if c.newlyFailed() {
			reasons = append(reasons, "run B failed, where A passed: "+c.B.Reason)
		}
		w.wrap(w.Bold(w.Bad(label)), strings.Join(reasons, ". Also, "), unstyled)
	case Passed:
		w.wrap(w.Bold(w.Good(label)), "no judged figure is worse by over "+limit+" and beyond noise", unstyled)
	default:
		w.wrap(w.Bold(w.Warn(label)), "these runs cannot show that nothing regressed; see the doubts", unstyled)
	}
	w.line("")
}

func (w *textWriter) comparedRun(letter string, s ComparedRun) {
	text := fmt.Sprintf("simulation.%s, run %s, %s, %s", s.Simulation, s.Run, s.Result, formatSeconds(s.DurationS))
	if s.Window != nil {
		text += " from " + formatSeconds(s.Window.AfterS)
	}
	w.wrap(w.Bold(letter)+"  ", text, unstyled)
	if destination := s.Where(); destination != "" {
		w.wrap("   ", destination, w.Faint)
	}
}

func (w *textWriter) differenceRows(name string, figures []comparedFigure) [][]string {
	a, b, changes := []string{name, w.Faint("A")}, []string{"", w.Faint("B")}, []string{"", ""}
	for _, f := range figures {
		cell := formatChange(f.Difference)
		switch f.Verdict {
		case Regressed:
			cell = w.Bad("✗ " + cell)
		case Inconclusive:
			cell = w.Warn("? " + cell)
		default:
			cell = w.Faint(cell)
		}
		a, b, changes = append(a, f.format(f.A)), append(b, f.format(f.B)), append(changes, cell)
	}
	return [][]string{a, b, changes}
}

func formatChange(d Difference) string {
	switch {
	case d.A == nil || d.B == nil:
		return "-"
	case d.Change == nil:
		return "from 0"
	case *d.Change == 0:
		return "same"
	case *d.Change < 0:
		return "-" + termfmt.Number(math.Abs(*d.Change)*100) + "%"
	}
	return "+" + termfmt.Number(*d.Change*100) + "%"
}

// listByAction returns an entry such as "buy (p95, p99)" for each action.
func listByAction(figures map[string][]string) []string {
	return mapSlice(slices.Sorted(maps.Keys(figures)), func(action string) string {
		return action + " (" + strings.Join(figures[action], ", ") + ")"
	})
}

func (w *textWriter) warningList(title string, lines []string) {
	w.heading(title, len(lines))
	for _, line := range lines {
		w.wrap("  ", line, w.Warn)
	}
}
