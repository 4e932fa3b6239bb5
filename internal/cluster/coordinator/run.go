package coordinator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/cluster/steering"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// run is a run's record, with the coordinator's working state for it.
type run struct {
	*state.Run
	spec *state.RunSpec
	// simulation is nil until the latest revision has been compiled. compileErr is set if that failed.
	simulation *program.Simulation
	compileErr error
	thresholds []*program.Threshold

	// assigned caches assignedAgents. It is nil after an agent has been added or removed.
	assigned []string
	// progress is from each agent's latest sample. hasNewSamples is set until sumSamples has seen it.
	progress      map[string]state.Progress
	hasNewSamples bool
	awaited       awaitedSecond
	// sampleSilence is how long each agent has sent no sample, not counting the coordinator's own stalls.
	sampleSilence map[string]time.Duration
	totals        metrics.Totals
	liveSeconds   liveSeconds
	outline       curveOutline

	steerer    steering.Steerer
	guardrails *guardrail.Monitor
	// heldFor is how long guardrails have frozen the run's curves.
	heldFor time.Duration
	// pendingHalt is a guardrail's halt that Decide has yet to return.
	pendingHalt *state.Stop
	// exhaustedSince is when the run began to wait only for exhausted pools, on the run's clock, or 0.
	exhaustedSince time.Duration
	// starvation is nil unless the run waits only for queues that nothing can fill.
	starvation *starvation
	// mayInjectFaults is set until every proxy has removed the run's faults for good. The run cannot end before then.
	mayInjectFaults bool
	// onlyFlushing is set once the run would have ended, but for an agent's OTLP export.
	onlyFlushing bool
	// queues are those that it uses, on a shared store. doneAt is when it began to wait for them to settle, or zero.
	queues []*queue
	doneAt time.Time
	// awaitsQueueUser is set while it may not start, because another run of one of its queues has yet to end.
	awaitsQueueUser bool
	// lastAgentAt is when the run last had an agent.
	lastAgentAt time.Time
	// fromEarlierTerm is set for a run from an earlier term, until the first Decide.
	fromEarlierTerm bool

	// changed is set while the record has changes that Decide has yet to return, and reassigned if its assignments do.
	changed, reassigned bool
	lastWrite           lastWrite
	// totalsSavedAt is the run's elapsed time when its totals were last saved.
	totalsSavedAt time.Duration
}

func (r *run) setSpec(spec *state.RunSpec) {
	r.spec = spec
	if r.Config != spec.Config {
		r.Config, r.Declared, r.Forecast, r.changed = spec.Config, spec.Declared, spec.Forecast, true
	}
}

// stop stops a run before its own end. A run that is already draining keeps its reason, unless this is a halt.
func (r *run) stop(stop *state.Stop) {
	if r.Phase == state.Draining && (!stop.Halt || r.Stop != nil && r.Stop.Halt) {
		return
	}
	r.Stop, r.changed = stop, true
	if r.Phase.Active() {
		r.Phase = state.Draining
	}
}

func (r *run) addSample(sequence uint64, s metrics.Sample) {
	r.totals.Add(sequence, s)
	r.progress[s.Agent], r.sampleSilence[s.Agent] = s.Progress, 0
	r.Elapsed, r.changed = r.totals.Elapsed, true
	r.addLive(s)
	r.Export.Dropped.Add(s.Export.Dropped)
	r.guardrails.Add(s)
	r.noteSnapshot(s.Progress)
	r.hasNewSamples = true
	if in, steers := r.steeringInput(); steers {
		r.steerer.Add(s, in)
	}
}

// sumSamples updates what depends on every agent's latest sample. Doing that for each sample would take time in
// proportion to the square of the agents.
func (r *run) sumSamples() {
	if !r.hasNewSamples {
		return
	}
	r.hasNewSamples = false
	r.publishLatestSecond()
	r.sumProgress()
	if in, steers := r.steeringInput(); steers {
		r.steerer.Advance(r.reportedUntil(), in)
	}
}

func (r *run) steeringInput() (in steering.Input, steers bool) {
	in = steering.Input{Run: r.Run, Spec: r.spec, Simulation: r.simulation, HeldFor: r.heldFor, HasEnded: r.hasEnded}
	return in, r.simulation != nil && r.Phase.Active()
}

// hasEnded reports whether a population has ended on any agent.
func (r *run) hasEnded(population string) bool {
	return slices.ContainsFunc(r.activeAgents(), func(id string) bool {
		return !r.Assignments[id].Dismissed && r.progress[id].Snapshot.Populations[population].Ended
	})
}

// isRunningOn reports whether a population has yet to end on any of the agents.
func (r *run) isRunningOn(agents []string, population string) bool {
	return slices.ContainsFunc(agents, func(id string) bool {
		return !r.progress[id].Snapshot.Populations[population].Ended
	})
}

// reportedUntil returns the time up to which every agent has sent its samples, or 0 if the run has no agent.
func (r *run) reportedUntil() (until time.Duration) {
	for i, id := range r.activeAgents() {
		if elapsed := r.progress[id].Elapsed; i == 0 || elapsed < until {
			until = elapsed
		}
	}
	return until
}

// sumProgress adds up the numbers of clients and the gaps of the agents that have an assignment.
func (r *run) sumProgress() {
	levels, gaps := map[string]state.Level{}, slices.Clone(r.Sharing.PastGaps)
	for name := range r.Populations {
		levels[name] = state.Level{}
	}
	r.Live.Awaiting = false
	for id := range r.Assignments {
		p := r.progress[id]
		r.Live.Awaiting = r.Live.Awaiting || p.Awaiting
		for name, level := range p.Populations {
			levels[name] = levels[name].Plus(level)
		}
		gaps = append(gaps, p.Gaps...)
	}
	slices.SortFunc(gaps, func(a, b state.Gap) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.For, b.For), cmp.Compare(a.Reason, b.Reason))
	})
	r.Populations, r.Gaps = levels, gaps
}

// updatePhase sets a run's phase and revision from its slowest agent. It reports whether all agents are done.
func (r *run) updatePhase() (isDone bool) {
	stage, revision, hasAgent := state.StageDone, r.spec.Revision, false
	moving := len(r.Sharing.Unassigned) > 0
	for _, id := range r.activeAgents() {
		a, p := r.Assignments[id], r.progress[id]
		if a.Dismissed && r.Phase.Active() {
			stage = min(stage, state.StageDraining)
			continue
		}
		stage, hasAgent = min(stage, p.Stage), true
		moving = moving || a.Waiting
		if (p.Revision > 0 || p.Stage != state.StageDone) && !r.skipsRevision(id) {
			revision = min(revision, p.Revision)
		}
	}
	if !hasAgent && r.Phase.Active() {
		r.Settled = false // it waits for an agent
		return false
	}
	if hasAgent && revision > r.Revision {
		r.Revision = revision
		if revision > 1 {
			applied := state.Revision{At: r.Elapsed, Changes: r.spec.Changes, Values: r.spec.Values}
			r.Revisions = state.WithRevision(r.Revisions, applied)
		}
	}
	r.Settled = stage == state.StageSettled && !moving
	if stage == state.StageDraining {
		r.Phase = state.Draining
	}
	return stage == state.StageDone
}

func (r *run) end() {
	r.closeQueueAccounts()
	r.Phase, r.changed = state.Finished, true
	r.Export.Flushing = slices.ContainsFunc(r.activeAgents(), r.isFlushing)
	switch {
	case r.Stop != nil && r.Stop.Lost:
		r.Phase = state.Lost
	case r.Stop != nil && r.Stop.Halt:
		r.Phase = state.Halted
	}
	verdict.Judge(r.Run, r.thresholds, &r.totals)
}

// MarkLost ends a run whose agents were found dead. The time since their last sample is recorded as a gap.
func MarkLost(now time.Time, r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals) {
	const reason = "its agent died"
	r.Phase, r.Elapsed, r.Stop = state.Lost, totals.Elapsed, &state.Stop{Reason: reason, Early: true}
	if !r.StartedAt.IsZero() {
		r.Gaps = append(r.Gaps, state.Gap{At: r.Elapsed, For: max(now.Sub(r.StartedAt)-r.Elapsed, 0), Reason: reason})
	}
	sum := totals.Metrics.Total() // the record may be a sample behind
	r.Live.Count, r.Live.Failed = sum.Count(), sum.Failed
	for name, level := range r.Populations {
		r.Populations[name] = state.Level{Desired: level.Desired}
	}
	verdict.Judge(r, thresholds, totals)
}

const (
	// figuresInterval is how often a record is written to a shared store when only its figures have changed.
	figuresInterval = 500 * time.Millisecond

	// Totals are saved after maxUnsavedSamples samples, which bounds how many the next coordinator replays. They hold
	// every agent's progress, so a run with many agents waits for maxUnsavedPerAgent from each.
	maxUnsavedSamples  = 250
	maxUnsavedPerAgent = 15
)

// lastWrite describes the record and the totals that the store has of a run.
type lastWrite struct {
	at time.Time
	// encoded is the record without its figures and assignments.
	encoded []byte
	// unsavedSamples counts the samples that the stored totals lack.
	unsavedSamples int
}

func (c *Coordinator) decisionFor(now time.Time, r *run) (Decision, bool) {
	if !r.changed {
		return Decision{}, false
	}
	w := &r.lastWrite
	if c.options.SharedStore {
		encoded := encodeWithoutFigures(*r.Run)
		if !r.reassigned && bytes.Equal(encoded, w.encoded) && now.Sub(w.at) < figuresInterval {
			return Decision{}, false
		}
		w.at, w.encoded = now, encoded
	}
	r.Epoch, r.Checkpoint = c.options.Epoch, r.checkpoint()
	r.Position, r.Guardrails = r.curvePosition(), r.guardrails.Statuses()
	d := Decision{Run: r.Run, Halt: r.pendingHalt}
	r.pendingHalt, r.changed, r.reassigned = nil, false, false
	maxUnsaved := max(maxUnsavedSamples, maxUnsavedPerAgent*len(r.Assignments))
	tooManyUnsaved := c.options.SharedStore && w.unsavedSamples >= maxUnsaved
	if r.Phase.Ended() || r.Elapsed-r.totalsSavedAt >= saveInterval || tooManyUnsaved {
		d.Totals, r.totalsSavedAt, w.unsavedSamples = &r.totals, r.Elapsed, 0
	}
	return d, true
}

func encodeWithoutFigures(r state.Run) []byte {
	r.Elapsed, r.Live, r.Populations, r.Targets, r.FaultStats = 0, state.Live{}, nil, nil, nil
	r.Epoch, r.Checkpoint, r.Position, r.Guardrails = 0, state.Checkpoint{}, state.CurvePosition{}, nil
	r.Assignments, r.Export, r.Queues, r.QueueAccounts = nil, state.ExportStatus{}, r.QueuesView(), nil
	text, _ := json.Marshal(r) // a record that cannot be encoded fails when it is stored
	return text
}

func (r *run) checkpoint() state.Checkpoint {
	checkpoint := state.Checkpoint{
		StartSequence: r.Checkpoint.StartSequence, Sequence: max(r.Checkpoint.Sequence, r.totals.Sequence),
		Held: r.heldFor, Misses: r.guardrails.Misses(),
	}
	r.steerer.Save(&checkpoint)
	return checkpoint
}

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
	silentAgent := c.checkSilence(now, r, limit, sinceLast)
	if silentAgent != "" {
		in.SilenceError = fmt.Sprintf("no figures came from agent %s for %d seconds", silentAgent, limit/time.Second)
	}
	if c.options.SharedStore { // samples may be as late as a heartbeat
		in.LateSeconds = secondsBegun(limit)
	}
	r.guardrails.Evaluate(in)
	r.actOnBreaches(now)
}

// judgeWithGuardrails judges an ended run again, with its guardrails' final verdicts.
func (r *run) judgeWithGuardrails() {
	evaluated := r.guardrails.EvaluateAtEnd()
	if evaluated {
		r.Guardrails = r.guardrails.Statuses()
		verdict.Judge(r.Run, r.thresholds, &r.totals)
	}
}

func (r *run) actOnBreaches(now time.Time) {
	phase := state.Running
	for _, g := range r.guardrails.Breached() {
		reason := "guardrail " + g.Name + " was breached"
		switch g.OnBreach {
		case state.OnBreachHalt:
			r.stop(&state.Stop{Reason: reason, At: now, Halt: true, Early: true})
			r.pendingHalt = r.Stop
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

// checkSilence returns an agent of the run that is alive and has sent no sample for limit, or "". A dead agent is
// skipped, since it sends no load that a guardrail could miss. It also adds sinceLast to each agent's sampleSilence.
func (c *Coordinator) checkSilence(now time.Time, r *run, limit, sinceLast time.Duration) (silentAgent string) {
	sinceLast = max(min(sinceLast, now.Sub(r.StartedAt)), 0)
	if sinceLast > stallThreshold {
		sinceLast = Tick
	}
	next := make(map[string]time.Duration, len(r.sampleSilence))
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
			silentAgent = id
		}
	}
	r.sampleSilence = next
	return silentAgent
}

// enforceMaxDuration stops a run that has reached max_duration, holds included. The engine drains at that time by
// itself; this only records why the run stopped.
func (r *run) enforceMaxDuration(now time.Time, sinceLast time.Duration) {
	if r.Phase == state.Holding {
		r.heldFor += sinceLast
	}
	if r.simulation == nil || !r.Phase.Active() {
		return
	}
	s := r.simulation
	maxDuration := s.Limits.MaxDuration
	if maxDuration == 0 || max(r.Elapsed, now.Sub(r.StartedAt)) < maxDuration {
		return
	}
	reason := "it reached its max_duration of " + value.FormatDuration(maxDuration)
	r.stop(&state.Stop{Reason: reason, Early: s.Ends() && s.End > maxDuration-r.heldFor})
}
