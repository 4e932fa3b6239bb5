package engine

import (
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/balance"
	"github.com/simload/simload/internal/load/sampler"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// runPart is one worker's part of a run.
type runPart struct {
	// metrics are those of second. pastSeconds are earlier ones that the engine has yet to collect. The first worker
	// needs neither field, since the engine samples it as each second ends.
	metrics     *metrics.Set
	second      int64
	pastSeconds []*metrics.Set

	exemplars sampler.Set

	inFlight int
	scripts  map[*script]*boundScript
	// These hold what the worker need not report again: the hashes of sessions' paths, the waits that a client has got
	// past, and how many violations of each invariant came with details.
	seenPaths           map[uint64]bool
	passedWaits         map[*program.Step]bool
	describedViolations map[state.InvariantKey]int
}

// lineagePart is one worker's part of a lineage.
type lineagePart struct {
	sessions *metrics.Sessions
	// admittedSessions is what the worker has yet to add to the lineage's. It is used only without total_sessions.
	admittedSessions int64
	// overrun is the time by which paced sessions have overrun, less what is already counted as missed sessions.
	overrun time.Duration
	// closedClients is also read by the engine. quotas are the moves of clients that the worker has yet to make.
	closedClients atomic.Int64
	quotas        []balance.Move
}

func newLineagePart(sessions *metrics.Sessions) *lineagePart {
	part := cacheline.New[lineagePart]()
	part.sessions = sessions
	return part
}

func (w *Worker) part(c *client) *lineagePart { return c.population.parts[w.index] }

// sessions returns the metrics of a client's population on the client's worker.
func (c *client) sessions() *metrics.Sessions { return c.main.script.worker.part(c).sessions }

// addParts gives a run and its lineages a part for each worker that has none.
func (e *Engine) addParts(r *run) {
	for len(r.parts) < len(e.workers) {
		part := cacheline.New[runPart]()
		*part = runPart{
			metrics: metrics.NewWorkerSet(),
			scripts: map[*script]*boundScript{}, seenPaths: map[uint64]bool{}, passedWaits: map[*program.Step]bool{},
			describedViolations: map[state.InvariantKey]int{},
		}
		r.parts = append(r.parts, part)
	}
	for name, lin := range r.lineages {
		for _, part := range r.parts[len(lin.parts):] {
			lin.parts = append(lin.parts, newLineagePart(part.metrics.Sessions(name)))
		}
	}
}

// sample adds a run's progress, and its metrics since the last sample, to the output.
func (e *Engine) sample(r *run) {
	stage := r.stage(e.now)
	inFlight, candidates := e.collect(r, stage == state.StageDone)
	r.gaps.Extend(e.now - r.start)
	for _, p := range r.populations {
		p.shortfall.Count(min(e.now, p.end), p.sessions)
	}
	progress := state.Progress{
		Run: r.id, Revision: r.revision, Second: r.second, Elapsed: max(e.now-r.start, 0), Stage: stage,
		Gaps: r.gaps.All(), Probes: r.probeResults,
		Overdue: state.ListOverdue(inFlight.overdue), Awaiting: inFlight.awaiting,
		Assignment: r.assignment.Serial, Prepared: r.readyRevision, Snapshot: r.snapshot(),
		Populations: map[string]state.Level{}, Statuses: map[string]state.PopulationStatus{},
	}
	r.probeResults, r.sampleDue, progress.QueueWaits = nil, false, e.queueWaits(r)
	e.queues.Observe(r.id, r.metrics, e.now, progress.Elapsed, stage >= state.StageDraining && !r.assignment.Dismissed)
	for name, lin := range r.lineages {
		progress.Populations[name], progress.Statuses[name] = lin.level(e.now), lin.status(e.now)
		lin.countOpenLoad(e.now)
	}
	if r.revision != r.reportedRevision {
		r.reportedStage, r.reportedRevision = progress.Stage, r.revision
	}
	r.reportedStage = max(r.reportedStage, progress.Stage)
	exemplars := sampler.Exemplars(candidates, progress.Elapsed)
	e.samples = append(e.samples, metrics.Sample{Progress: progress, Metrics: r.metrics.Take(), Exemplars: exemplars})
}

// collect adds to a run's metrics what the other workers have recorded up to the end of the run's second, or
// everything for its last sample. It holds up one worker at a time.
func (e *Engine) collect(r *run, last bool) (inFlight callsInFlight, candidates []sampler.Candidate) {
	for _, w := range e.workers {
		var sets []*metrics.Set
		e.withWorker(w, func() {
			inFlight.add(w, r)
			r.collectCounts(w)
			part := r.parts[w.index]
			sets, part.pastSeconds, candidates = part.pastSeconds, nil, part.exemplars.Take(candidates)
			if w != e.first && (last || part.second <= r.second) {
				sets = append(sets, part.metrics.Take())
			}
		})
		for _, set := range sets {
			r.metrics.Merge(set)
		}
	}
	return inFlight, candidates
}

// collectCounts takes over the counts that a worker keeps for a run's lineages. The worker must not be in a Step.
func (r *run) collectCounts(w *Worker) {
	for _, lin := range r.lineages {
		part, overrun := lin.parts[w.index], lin.parts[w.index].overrun
		lin.admittedSessions.Add(part.admittedSessions)
		part.admittedSessions, part.overrun = 0, 0
		lin.parts[0].addOverrun(overrun, lin.current.script.Pace)
	}
}

// callsInFlight is what a sample says of the calls of a run's load that have no reply yet.
type callsInFlight struct {
	// awaiting is set if there is such a request. Streams may be meant to last, and do not count.
	awaiting bool
	// overdue counts the attempts that have been in flight for longer than a guardrail's window. A target that only hangs
	// shows in no other figure.
	overdue map[state.Overdue]int64
}

func (f *callsInFlight) add(w *Worker, r *run) {
	for c := range w.calls.All {
		if f.awaiting && len(r.guardrailWindows) == 0 {
			return
		}
		a, s := c.invocation.action, c.invocation.action.script
		if s.Run != r || s.Auxiliary != "" || a.HeldOpen {
			continue
		}
		f.awaiting = f.awaiting || a.OnMessage == nil && !a.Apart
		for _, length := range r.guardrailWindows {
			if c.Messages > 0 || w.now-c.SentAt <= length {
				break
			}
			if f.overdue == nil {
				f.overdue = map[state.Overdue]int64{}
			}
			f.overdue[state.Overdue{Window: length, Population: s.Name, Route: s.Route, Action: a.Name, Apart: a.Apart}]++
		}
	}
}
