package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
)

// run is a run's record, with what the coordinator needs to keep it.
type run struct {
	*model.Run
	order      *model.Order
	thresholds []*compile.Threshold
	// simulation is nil until it has been compiled.
	simulation *compile.Simulation
	// progress is the latest word from each agent.
	progress map[string]model.Progress
	totals   metrics.Totals
	saved    time.Duration
	tenure
	changed  bool
	steering steering

	watch watch
	// held is how long guardrails have frozen its curves.
	held time.Duration
	// halt is set until a decision has asked for the latch.
	halt *model.Stop
	// unread says why its latest revision could not be compiled.
	unread error
}

func newRun(o *model.Order) *run {
	return &run{Run: o.NewRun(), progress: map[string]model.Progress{}, changed: true, watch: newWatch()}
}

func (r *run) follow(o *model.Order) {
	r.order = o
	if r.Config != o.Config {
		r.Config, r.Declared, r.changed = o.Config, o.Declared, true
	}
}

// stop ends a run from outside. One that is draining already keeps its reason,
// unless this is a halt.
func (r *run) stop(stop *model.Stop) {
	if r.Phase == model.Draining && (!stop.Halt || r.Stop != nil && r.Stop.Halt) {
		return
	}
	r.Stop, r.changed = stop, true
	if r.Phase.Going() {
		r.Phase = model.Draining
	}
}

func (r *run) add(sequence uint64, s metrics.Sample) {
	if sequence <= r.totals.Sequence {
		return
	}
	r.totals.Add(sequence, s)
	r.progress[s.Agent], r.Elapsed, r.changed = s.Progress, r.totals.Elapsed, true
	r.addLive(s)
	r.watch.add(s)

	r.Populations, r.Gaps = map[string]model.Level{}, nil
	for _, p := range r.progress {
		for name, level := range p.Populations {
			sum := r.Populations[name]
			r.Populations[name] = model.Level{Desired: sum.Desired + level.Desired, Active: sum.Active + level.Active}
		}
		r.Gaps = append(r.Gaps, p.Gaps...)
	}
	slices.SortFunc(r.Gaps, func(a, b model.Gap) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.For, b.For), cmp.Compare(a.Reason, b.Reason))
	})
	r.steer(s)
}

// advance follows the slowest agent.
func (r *run) advance() {
	stage, revision := model.StageDone, r.order.Revision
	for _, id := range r.dealt() {
		p := r.progress[id]
		stage, revision = min(stage, p.Stage), min(revision, p.Revision)
	}
	if revision > r.Revision && revision > 1 {
		r.Revisions = model.WithRevision(r.Revisions, model.Revision{At: r.Elapsed, Changes: r.order.Changes})
	}
	r.Revision, r.Settled = revision, stage == model.StageSettled
	switch stage {
	case model.StageDraining:
		r.Phase = model.Draining
	case model.StageDone:
		r.end()
	}
}

func (r *run) end() {
	r.Phase, r.changed = model.Finished, true
	if r.Stop != nil && r.Stop.Halt {
		r.Phase = model.Halted
	}
	Conclude(r.Run, r.thresholds, &r.totals)
}

func (r *run) decision() Decision {
	d := Decision{Run: r.Run, Halt: r.halt}
	r.halt = nil
	if r.changed = false; r.Phase.Ended() || r.Elapsed-r.saved >= saveEvery {
		d.Totals, r.saved = &r.totals, r.Elapsed
	}
	return d
}

// Lose ends a run whose agents were found dead at a time. What they had counted
// since their last sample is gone, and the gap says so.
func Lose(now time.Time, r *model.Run, thresholds []*compile.Threshold, totals *metrics.Totals) {
	const reason = "its agent died"
	r.Phase, r.Elapsed, r.Stop = model.Lost, totals.Elapsed, &model.Stop{Reason: reason, Early: true}
	if !r.StartedAt.IsZero() {
		r.Gaps = append(r.Gaps, model.Gap{At: r.Elapsed, For: max(now.Sub(r.StartedAt)-r.Elapsed, 0), Reason: reason})
	}
	sum := totals.Tally.Total() // the record may be a sample behind
	r.Live.Count, r.Live.Failed = sum.Count(), sum.Failed
	for name, level := range r.Populations {
		r.Populations[name] = model.Level{Desired: level.Desired}
	}
	Conclude(r, thresholds, totals)
}
