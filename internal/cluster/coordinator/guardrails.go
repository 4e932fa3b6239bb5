package coordinator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// strikes is how many times running a guardrail may go without an answer:
	// seconds without samples or a verdict, or probes that failed.
	strikes = 3

	// maxBreaches bounds a run's record, which keeps the first and the latest.
	maxBreaches = 100
)

// watch is what a run's guardrails are judged on.
type watch struct {
	rails   []*rail
	windows []*slidingWindow
	// through is the second up to which the windows are filled; pending holds
	// later figures, by second.
	through int64
	pending map[int64]*metrics.Set
	probes  []state.Probe
	// silent is how long each agent has sent no sample, while the coordinator was awake.
	silent map[string]time.Duration
	// short counts the seconds running in which figures were missing or out of place.
	short int64
	// strikes are a predecessor's, by guardrail, until the rails are set.
	strikes map[string]int
	// loadEnded is when the run began to drain, on its own clock, or 0 until it has.
	loadEnded time.Duration
}

// rail is a guardrail with its standing.
type rail struct {
	*program.Guardrail
	// window is nil for a probe. Guardrails share one where they can.
	window     *slidingWindow
	unanswered int
	// breach is set while it does not hold.
	breach *state.Breach
	// inherited is set for a predecessor's breach, which only a full window can end.
	inherited bool
	// reading lacks what the guardrail itself says.
	reading state.GuardrailStatus
	// verdict is pending until it has been judged, and failed for good once it has been breached.
	verdict state.Verdict
	// lastError is the latest reason that it could not be judged.
	lastError string
	// shortage is the nearest that a figure which lacked samples came to having enough.
	shortage *shortage
	// lastFalse is what the condition read when it was last decided, if it was false then.
	lastFalse *cty.Value
}

func newWatch() watch {
	return watch{pending: map[int64]*metrics.Set{}, silent: map[string]time.Duration{}}
}

// setGuardrails takes up a revision's. Those that it leaves alone keep their standing.
func (r *run) setGuardrails(guardrails []*program.Guardrail) {
	w := &r.watch
	old, windows := w.rails, w.windows
	w.rails, w.windows = nil, nil
	for _, g := range guardrails {
		next := &rail{unanswered: w.strikes[g.Name]}
		if i := slices.IndexFunc(old, func(o *rail) bool { return o.Name == g.Name && o.Source == g.Source && o.OnBreach == g.OnBreach }); i >= 0 {
			next = old[i]
			old = slices.Delete(old, i, i+1)
		}
		next.Guardrail, w.rails = g, append(w.rails, next)
		if next.verdict == "" {
			next.verdict = r.recordedVerdict(next)
		}
		if g.Probe == nil {
			next.window = w.windowFor(g, windows)
		}
	}
	w.strikes = nil
	for _, g := range old {
		r.mend(g, r.Elapsed)
	}
}

// windowFor returns a window that will do for a guardrail: a present or an earlier one, or else an empty one.
func (w *watch) windowFor(g *program.Guardrail, earlier []*slidingWindow) *slidingWindow {
	f := filterFor(g.Condition.Reads())
	choices := slices.Concat(earlier, w.windows, []*slidingWindow{{length: g.Window, filter: f, through: w.through}})
	chosen := choices[slices.IndexFunc(choices, func(c *slidingWindow) bool { return c.length == g.Window && c.filter.covers(f) })]
	if !slices.Contains(w.windows, chosen) {
		w.windows = append(w.windows, chosen)
	}
	return chosen
}

// reads returns the paths that the guardrails of a window read.
func (w *watch) reads(of *slidingWindow) (paths [][]string) {
	for _, g := range w.rails {
		if g.window == of {
			paths = append(paths, g.Condition.Reads()...)
		}
	}
	return paths
}

func (w *watch) add(s metrics.Sample) {
	w.silent[s.Agent], w.probes = 0, append(w.probes, s.Probes...)
	if len(w.windows) == 0 {
		return
	}
	if s.Second < w.through {
		for _, window := range w.windows {
			window.addLate(s.Second, s.Metrics)
		}
		return
	}
	if w.pending[s.Second] == nil {
		w.pending[s.Second] = new(metrics.Set)
	}
	w.pending[s.Second].Merge(s.Metrics)
}

// checkGuardrails judges a run's guardrails on what has come in since the last decision,
// which was `passed` ago.
func (c *Coordinator) checkGuardrails(now time.Time, r *run, passed time.Duration) {
	w := &r.watch
	if !r.Phase.Active() {
		r.closeWindows(now)
		r.fillWindows()
		if r.Phase.Ended() {
			r.judgeAtEnd()
		}
		return
	}
	moved, probes := r.fillWindows(), w.probes
	w.probes = nil
	at := max(r.Elapsed, now.Sub(r.StartedAt))
	mute, limit := c.findSilentAgent(now, r, passed)
	// Rates and counts wait for late figures, but no longer than a heartbeat lets them be late.
	waiting := c.options.SharedStore && w.short > 0 && w.short <= secondsBegun(limit)
	snapshots := map[*slidingWindow]*windowSummary{}
	for _, g := range w.rails {
		switch {
		case r.simulation == nil:
		case mute != "":
			g.reading = state.GuardrailStatus{}
			r.breach(g, state.Breach{At: at, Error: fmt.Sprintf("no figures came from agent %s for %d seconds", mute, limit/time.Second)})
		case g.Probe != nil:
			r.judgeProbes(g, at, probes)
		case moved:
			if snapshots[g.window] == nil {
				snapshots[g.window] = g.window.read(r.overdue(), r.Declared, w.reads(g.window))
				snapshots[g.window].full = snapshots[g.window].full && !waiting
			}
			r.judgeWindow(g, at, snapshots[g.window])
		}
	}
	r.respond(now)
}

// overdue returns the attempts that the run's present agents have had out for long.
func (r *run) overdue() (all []state.Overdue) {
	for _, id := range r.activeAgents() {
		all = append(all, r.progress[id].Overdue...)
	}
	return all
}

// fillWindows moves the windows on to the last whole second, and reports whether that is news.
func (r *run) fillWindows() bool {
	w := &r.watch
	through, short := r.completeSeconds()
	if through <= w.through {
		return false
	}
	for _, window := range w.windows {
		short = window.admitLate() || short
	}
	if w.short += through - w.through; !short {
		w.short = 0
	}
	for ; w.through < through; w.through++ {
		sum := cmp.Or(w.pending[w.through], new(metrics.Set))
		delete(w.pending, w.through)
		for _, window := range w.windows {
			window.extend(w.through+1, sum)
		}
	}
	return true
}

func (r *run) judgeWindow(g *rail, at time.Duration, in *windowSummary) {
	if in.err != nil {
		r.strike(g, state.Breach{At: at, Error: in.err.Error()})
		return
	}
	ready := readiness{minSamples: g.MinSamples, rates: in.full, counts: in.full}
	if in.overdue > 0 {
		ready.minSamples = 0
	}
	e := evaluate(g.Guardrail, in.text, ready)
	g.noteUndecided(e)
	b := state.Breach{At: at, Figures: e.figures, Overdue: in.overdue}
	switch {
	case e.holds == nil && e.readsNull && in.overdue > 0: // a target that hangs is the likely cause
		b.Error = fmt.Sprintf("it had nothing to read for %d seconds running", strikes)
		r.strike(g, b)
	case e.err != nil:
		b.Error = fmt.Sprintf("it could not be evaluated for %d seconds running: %s", strikes, e.err)
		r.strike(g, b)
	case e.holds == nil:
		g.unanswered, g.reading = 0, state.GuardrailStatus{}
		// What made the condition false has recovered, and the rest was never needed for the breach.
		if g.breach != nil && g.lastFalse != nil && stillKnown(*g.lastFalse, e.partial) {
			r.mend(g, at)
		}
	case g.inherited && !in.full:
	default:
		g.inherited, g.lastFalse = false, nil
		if !*e.holds {
			g.lastFalse = &e.partial
		}
		r.answer(g, e, b)
	}
}

func (r *run) judgeProbes(g *rail, at time.Duration, probes []state.Probe) {
	for _, p := range probes {
		switch {
		case p.Guardrail != g.Name:
		case g.breach != nil && (g.OnBreach == state.OnBreachHalt || g.OnBreach == state.OnBreachDrain):
			// A good probe in the same sample does not take back a stop.
		case p.Empty && g.verdict == state.Pending:
			// What it asks about may not exist until the load has run for a while.
			g.lastError, g.unanswered = p.Error, 0
		case p.Error != "":
			g.lastError = p.Error
			r.strike(g, state.Breach{At: at, Error: fmt.Sprintf("%d probes in a row failed: %s", strikes, p.Error)})
		default:
			r.answer(g, evaluation{holds: &p.Held, figures: p.Figures, margin: p.Margin}, state.Breach{At: at})
		}
	}
}

func (r *run) strike(g *rail, b state.Breach) {
	g.reading = state.GuardrailStatus{}
	if g.unanswered++; g.unanswered >= strikes {
		r.breach(g, b)
	}
}

func (r *run) answer(g *rail, e evaluation, b state.Breach) {
	g.settle(e)
	g.unanswered, b.Figures = 0, e.figures
	if *e.holds {
		r.mend(g, b.At)
	} else {
		r.breach(g, b)
	}
}

// breach records the start of a breach. Like mend, it leaves the earlier list
// as it was, for those who still hold a record with it.
func (r *run) breach(g *rail, b state.Breach) {
	if g.breach != nil {
		return
	}
	b.Guardrail, b.OnBreach, b.Condition = g.Name, g.OnBreach, g.Source
	g.breach, g.verdict, r.changed = &b, state.Failed, true
	r.Breaches = append(slices.Clone(r.Breaches), b)
	if len(r.Breaches) <= maxBreaches {
		return
	}
	const first = maxBreaches / 2
	if i := slices.IndexFunc(r.Breaches[first:], func(b state.Breach) bool { return b.Until > 0 }); i >= 0 {
		r.Breaches = slices.Delete(r.Breaches, first+i, first+i+1)
	}
}

func (r *run) mend(g *rail, at time.Duration) {
	if g.breach == nil {
		return
	}
	r.Breaches = slices.Clone(r.Breaches)
	for i, b := range r.Breaches {
		if b.Guardrail == g.Name && b.Until == 0 {
			r.Breaches[i].Until = max(at, b.At, 1)
		}
	}
	g.breach, r.changed = nil, true
}

// readings says how each guardrail stands. A breach stands until a reading ends it.
func (r *run) readings() (all []state.GuardrailStatus) {
	if r.simulation == nil {
		return r.Guardrails
	}
	for _, g := range r.watch.rails {
		reading := g.reading
		if b := g.breach; b != nil && reading.Holds == nil {
			reading = state.GuardrailStatus{Holds: new(false), Figures: b.Figures, Error: b.Error}
		}
		reading.Name, reading.Condition, reading.OnBreach = g.Name, g.Source, g.OnBreach
		reading.Verdict = g.verdict.InPhase(r.Phase)
		if reading.Verdict == state.NoData {
			reading.Error = g.whyUnjudged()
		}
		all = append(all, reading)
	}
	return all
}

// respond does what the guardrails that are breached ask for.
func (r *run) respond(now time.Time) {
	phase := state.Running
	for _, g := range r.watch.rails {
		if g.breach == nil {
			continue
		}
		reason := "guardrail " + g.Name + " was breached"
		switch g.OnBreach {
		case state.OnBreachHalt:
			r.stop(&state.Stop{Reason: reason, At: now, Halt: true, Early: true})
			r.halt = r.Stop
		case state.OnBreachDrain:
			r.stop(&state.Stop{Reason: reason, Early: true})
		case state.OnBreachHold:
			phase = state.Holding
		case state.OnBreachNotify:
		}
	}
	if r.Phase.Active() && r.Phase != phase {
		r.Phase, r.changed = phase, true
	}
}
