package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/metrics"
)

// When a client must leave, its attempts are cut off. This file decides whether such an attempt was merely
// interrupted, or had already waited so long that it has failed.

// effectiveGrace is the run's grace, but long enough for a wait to count as a failure.
func (r *run) effectiveGrace() time.Duration { return max(r.grace, attempt.MinGrace) }

// failsAfterGrace reports whether an attempt that outlasts grace fails. That holds for the simulation's populations and
// for shared clients, but not for probes and pool checks.
func (p *population) failsAfterGrace() bool { return p.script.Auxiliary == "" || p.sharedClient != nil }

// markCutoffs records a cutoff for each call, queued attempt and wait of a client that is about to be interrupted.
func (w *Worker) markCutoffs(c *client) {
	if !c.population.failsAfterGrace() {
		return
	}
	w.cutOffTask(&c.main)
	for _, t := range c.polls() {
		w.cutOffTask(t)
	}
	if c.phase == inSession {
		w.countIfStuck(&c.main)
		c.countMissedSessions(traffic.Later(c.sessionDue, c.population.script.Pace), w.now)
	}
}

func (w *Worker) cutOffTask(t *task) {
	for v := t.invocations; v != nil; v = v.next {
		w.cutOffCalls(v)
		if v.queued {
			w.cutOffQueued(v)
		}
	}
}

// cutOffHeldStreams marks the streams that a leaving client holds open, since some may never have opened.
func (w *Worker) cutOffHeldStreams(c *client) {
	for _, t := range c.polls() {
		for v := t.invocations; v != nil; v = v.next {
			if v.action.HeldOpen && c.population.failsAfterGrace() {
				w.cutOffCalls(v)
			}
		}
	}
}

func (w *Worker) cutOffCalls(v *invocation) {
	d := v.client.departure
	for _, id := range v.calls {
		if c := w.calls.Find(id); !c.Cancelled {
			c.Cutoff = attempt.Cutoff{At: w.now, Handover: d != nil && d.transferred}
		}
	}
}

// cutOffQueued fails an attempt that was never sent because it was queued. Closed clients are meant to queue behind a
// limit, so for them that wait is no failure.
func (w *Worker) cutOffQueued(v *invocation) {
	s := v.action.script
	switch {
	case v.awaitingItem && w.now-v.deadline >= s.Run.effectiveGrace(): // a wait for an item begins at deadline
		w.countUnsentFailure(v, v.poolEmpty("grace"))
	case !v.awaitingItem && s.Model == program.Open && w.now-v.readyAt >= s.Run.effectiveGrace():
		const message = "it was still queued behind a limit when grace ran out"
		w.countUnsentFailure(v, attempt.Failure{Kind: metrics.KindUnsent, Message: message})
	}
}

// countIfStuck counts a session that is cut off in a wait which no client has ever got past.
func (w *Worker) countIfStuck(t *task) {
	r := t.script.Run
	if t.stage != waiting || r.precedents.HasPassed(t.step) || w.now-t.due < attempt.MinGrace {
		return
	}
	// A wait on a constant condition is meant to last until the end.
	if _, constant := t.step.Wait.Until.Constant(); !constant {
		t.client.sessions().Stuck++
	}
}

func (a *boundAction) setting() attempt.Setting {
	s, r := a.script, a.script.Run
	return attempt.Setting{
		Action: a.Action, Model: s.Model, Grace: r.grace, FullGrace: r.fullGrace, Slowest: a.slowest.Get(),
	}
}

// `simload search` shortens grace so that its steps end sooner, which says nothing of how long an answer may take. A
// client therefore stays past that grace until its attempts are answered or overdue.

// recheckInterval is how often such a client is checked again.
const recheckInterval = 100 * time.Millisecond

// awaitsLateAnswer reports whether a client whose shortened grace is over has an attempt that may yet be answered.
func (w *Worker) awaitsLateAnswer(c *client) bool {
	d, r := c.departure, c.population.run
	if d.graceOver || d.transferred || w.now-d.began >= r.fullGrace {
		return false
	}
	waits := func(t *task) bool { return w.taskAwaitsAnswer(t, d.began+r.grace) }
	return waits(&c.main) || slices.ContainsFunc(c.polls(), waits)
}

func (w *Worker) taskAwaitsAnswer(t *task, sentBy time.Duration) bool {
	for v := t.invocations; v != nil; v = v.next {
		for _, id := range v.calls {
			if c := w.calls.Find(id); c.SentAt <= sentBy && c.MayBeAnswered(v.action.setting(), w.now) {
				return true
			}
		}
	}
	return false
}
