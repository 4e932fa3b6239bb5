package coordinator

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/state"
)

// checkGuardrails evaluates a run's guardrails and acts on breaches. sinceLast is the time since the last Decide.
func (c *Coordinator) checkGuardrails(now time.Time, r *run, sinceLast time.Duration) {
	if !r.Phase.Active() {
		r.guardrails.EndLoad(now)
		r.guardrails.Advance(r.completeSeconds())
		if r.Phase.Ended() {
			r.judgeWithGuardrails()
		}
		return
	}
	in := guardrail.Input{At: max(r.Elapsed, now.Sub(r.StartedAt))}
	in.Advanced = r.guardrails.Advance(r.completeSeconds())
	for _, id := range r.activeAgents() {
		in.Overdue = append(in.Overdue, r.progress[id].Overdue...)
	}
	limit := c.allowedSilence(guardrail.MaxMisses * time.Second)
	silent := c.checkSilence(now, r, limit, sinceLast)
	if silent != "" {
		in.Silence = fmt.Sprintf("no figures came from agent %s for %d seconds", silent, limit/time.Second)
	}
	if c.options.SharedStore { // samples may be as late as a heartbeat
		in.LateSeconds = secondsBegun(limit)
	}
	r.guardrails.Evaluate(in)
	r.actOnBreaches(now)
}

// judgeWithGuardrails judges an ended run again, once its guardrails have their last verdicts.
func (r *run) judgeWithGuardrails() {
	evaluated := r.guardrails.EvaluateAtEnd()
	if evaluated {
		r.Guardrails = r.guardrails.Statuses()
		verdict.Judge(r.Run, r.thresholds, &r.totals)
	}
}

// actOnBreaches applies the on_breach of each guardrail that is breached.
func (r *run) actOnBreaches(now time.Time) {
	phase := state.Running
	for _, g := range r.guardrails.Breached() {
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

// checkSilence returns an agent of the run that is alive and has sent no sample for limit, or "".
// A dead agent sends no load that a guardrail could miss. sinceLast is then added to each agent's silence.
func (c *Coordinator) checkSilence(now time.Time, r *run, limit, sinceLast time.Duration) (found string) {
	sinceLast = max(min(sinceLast, now.Sub(r.StartedAt)), 0)
	if sinceLast > stallAfter {
		sinceLast = Tick
	}
	next := map[string]time.Duration{}
	for _, id := range r.activeAgents() {
		silence := r.sampleSilence[id]
		next[id] = silence + sinceLast
		if a := c.agents[id]; c.options.SharedStore {
			if a == nil {
				continue
			}
			silence -= max(now.Sub(a.heardAt), now.Sub(c.caughtUp))
		}
		if silence >= limit && r.progress[id].Stage != state.StageDone {
			found = id
		}
	}
	r.sampleSilence = next
	return found
}

// enforceMaxDuration stops a run that has reached max_duration, holds included. The engine drains at that time by
// itself; this gives the run its reason and its result.
func (r *run) enforceMaxDuration(now time.Time, sinceLast time.Duration) {
	if r.Phase == state.Holding {
		r.held += sinceLast
	}
	if r.simulation == nil || !r.Phase.Active() {
		return
	}
	s := r.simulation
	longest := s.Limits.MaxDuration
	if longest == 0 || max(r.Elapsed, now.Sub(r.StartedAt)) < longest {
		return
	}
	reason := "it reached its max_duration of " + value.FormatDuration(longest)
	r.stop(&state.Stop{Reason: reason, Early: s.Ends() && s.End > longest-r.held})
}
