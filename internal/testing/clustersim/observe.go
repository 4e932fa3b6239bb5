package clustersim

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/memstore"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// This file updates the target's expectations after each command, write to the store and fault.

// schedule is what the target knows of the applied schedule.
type schedule struct {
	level int
	// armedAt is when it was applied, and next its next firing. No firing may be claimed after lostAt.
	armedAt, next, lostAt time.Duration
}

func (t *target) observeApply(id string, level int) {
	r := t.run(id)
	if r == nil {
		r = &run{
			id: id, startedAt: traffic.Never, stopBy: traffic.Never,
			clients: map[string]*client{}, sessionsByAgent: map[string]int{}, unclaimed: map[string]int{},
			agents: map[string]bool{}, freshStart: t.freshStarts,
		}
		t.runs = append(t.runs, r)
	}
	r.levels = append(r.levels, levelPeriod{level, t.now, traffic.Never})
}

func (t *target) observeArming(level int) {
	next := t.trueTime().Truncate(time.Minute).Add(time.Minute)
	t.armedSchedule = &schedule{level: level, armedAt: t.now, next: next.Sub(epoch), lostAt: traffic.Never}
}

// maxStopDelay is how long an agent may send after its last contact with the store, with a margin for a slow clock.
func (t *target) maxStopDelay() time.Duration { return t.timeout + t.timeout/32 }

func (t *target) observeHaltRequest(agent string) {
	t.unconfirmedHalts++
	if _, pending := t.haltRequests[agent]; !pending {
		t.haltRequests[agent] = t.now + time.Second
	}
}

func (t *target) observeWrite(w memstore.Write) {
	switch {
	case w.Workspace != nil:
		t.observeWorkspace(w.Workspace)
	case w.Run != nil:
		t.observeRun(w.Run)
	case w.Agent != nil && w.Agent.Gone && w.Agent.Leaving:
		t.leftGracefully[w.Agent.ID] = true
	case w.Lease != nil && w.Lease.PreviousLeader != "":
		t.counts["new leader"]++
	case !t.tracing:
	case w.Pool != nil:
		t.logf("the pool is %+v, busy %t", w.Pool.Counts, w.Pool.Busy)
	case w.Sequence > 0:
		s := w.Sample
		t.logf("sample of %s from %s: second %d, stage %d, revision %d, assignment %d, %v",
			s.Run, s.Agent, s.Second, s.Stage, s.Revision, s.Assignment, s.Populations)
	}
}

// observeWorkspace notices a halt, whoever set it, and the runs that a schedule starts.
func (t *target) observeWorkspace(w *state.Workspace) {
	for _, spec := range w.Specs {
		if t.run(spec.Run) == nil {
			t.observeFiring(spec.Run, spec.CreatedAt.Sub(epoch))
		}
	}
	if !w.Halted() {
		t.haltDeadline = traffic.Never
		return
	}
	t.haltDeadline, t.armedSchedule = min(t.haltDeadline, t.now+t.maxStopDelay()), nil
	for _, spec := range w.Specs {
		r := t.run(spec.Run)
		r.stopBy = min(r.stopBy, t.haltDeadline)
	}
}

func (t *target) observeFiring(id string, claimedAt time.Duration) {
	t.recordEvent("firing", "of %s", id)
	s := t.armedSchedule
	if s == nil || t.now < s.next-t.maxSkew || claimedAt-t.maxSkew > s.lostAt {
		if !t.dataLost {
			t.fail(firesOnce, "%s was started, and the schedule is %+v", id, s)
		}
		t.observeApply(id, 0)
		t.run(id).lostData = true
		return
	}
	s.next += time.Minute
	t.observeApply(id, s.level)
}

// observeRun updates the expectations when a run has ended, moved to a new revision, or breached its guardrail.
func (t *target) observeRun(record *state.Run) {
	t.traceRun(record)
	r := t.run(record.ID)
	if r.lostData {
		return
	}
	if record.Phase.Ended() {
		t.counts["ended run"]++
		r.stopBy, r.endOrder = min(r.stopBy, t.now), t.counts["ended run"]
	}
	for agent := range record.Assignments {
		r.agents[agent] = true
	}
	if len(record.Queues[queueName].Former) > 0 {
		t.counts["queue handover"]++
	}
	if !record.StartedAt.IsZero() {
		r.startedAt = record.StartedAt.Sub(epoch)
	}
	r.lostUnclaimed = 0
	for agent := range record.Sharing.Charged {
		r.lostUnclaimed += r.unclaimed[agent]
	}
	for i := range max(record.Revision-1, 0) {
		r.levels[i].until = min(r.levels[i].until, t.now)
	}
	if len(record.Breaches) < r.breaches {
		t.fail(guardrailHolds, "%s had %d breaches, and now has %v", r.id, r.breaches, record.Breaches)
	}
	r.breaches = len(record.Breaches)
	for _, b := range record.Breaches {
		t.counts["breach"]++
		// A guardrail that cannot be judged, or whose attempts get no answer, is breached too.
		if !t.everFailed && b.Error == "" && b.Overdue == 0 {
			t.fail(guardrailHolds, "%s has the breach %+v, and the target never failed", r.id, b)
		}
		if record.Result == state.ResultPassed && b.OnBreach != state.OnBreachHold {
			t.fail(guardrailHolds, "%s passed with the breach %+v", r.id, b)
		}
	}
}

func (t *target) traceRun(r *state.Run) {
	if !t.tracing {
		return
	}
	t.logf("%s is %s at revision %d, with gaps %v %s", r.ID, r.Phase, r.Revision, r.Gaps, r.Reason)
	if status, used := r.Queues[queueName]; used {
		t.logf("    the queue is %+v, with the account %+v", status, r.QueueAccounts[queueName])
	}
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		a := r.Assignments[id]
		t.logf("    assignment %d of %s: %d shards, %d outgoing, reserved %v",
			a.Serial, id, a.Shards.Len(), a.Outgoing.Len(), a.Reserved)
	}
}

// observeDeadline records an agent's new send deadline, in true time (without clock skew). If every earlier deadline
// has passed by more than clocks may differ, the runs that have a record must never send again, and the schedule must
// not fire. An agent that is halting gives an early deadline, which is no such lapse.
func (t *target) observeDeadline(until time.Duration) {
	if t.now > t.lastDeadline+2*t.maxSkew && t.unconfirmedHalts == 0 {
		for _, r := range t.runs {
			if t.store.Runs[r.id] != nil {
				r.stopBy = min(r.stopBy, t.now)
			}
		}
		if s := t.armedSchedule; s != nil && s.armedAt < t.lastDeadline-t.maxStopDelay() && t.store.Lease != nil &&
			!t.embedded {
			s.lostAt = min(s.lostAt, t.lastDeadline)
		}
	}
	t.lastDeadline = max(t.lastDeadline, until)
}

// observeDataLoss records that the store has gone back to the contents that it had at backupAt.
//
// A run that the contents lack must stop, and so must a run in a backup that is older than the heartbeat timeout. For a
// younger backup, only an agent whose latest heartbeat the backup lacks can tell that anything is lost. So every run
// must stop if one such agent stays healthy. That agent must not still be recovering from an earlier loss.
func (t *target) observeDataLoss(contents memstore.Contents, backupAt time.Duration) {
	t.dataLost, t.haltDeadline = true, traffic.Never
	if t.armedSchedule != nil && t.armedSchedule.armedAt >= backupAt {
		t.armedSchedule = nil // the backup may have an earlier one
	}
	isOld := t.now-backupAt > t.maxStopDelay()+2*t.maxSkew
	runs := slices.Clone(t.runs)
	for _, r := range runs {
		r.lostData, r.stopBy = true, traffic.Never
		hasSpec := slices.ContainsFunc(contents.Workspace.Specs, func(s state.RunSpec) bool { return s.Run == r.id })
		if !hasSpec || isOld && contents.Runs[r.id] != nil {
			r.stopBy = t.now + t.maxStopDelay()
		}
	}
	lostAt, generation := t.now, t.store.generation+1
	for _, m := range t.machines {
		p, latest, old := m.process, t.store.Agents[m.process.agent], contents.Agents[m.process.agent]
		if latest == nil || old == nil || latest == old || latest.Gone || generation > 1 {
			continue
		}
		t.schedule(2*t.timeout, func() {
			if m.faultyUntil < lostAt-time.Second && !p.dead && t.store.generation == generation {
				t.counts["rollback noticed"]++
				for _, r := range runs {
					r.stopBy = min(r.stopBy, t.now)
				}
			}
		})
	}
}
