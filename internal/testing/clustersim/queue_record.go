package clustersim

import (
	"strconv"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// This file has the target's own record of the queued values. The target numbers each value in the reply that a client
// puts, and sees the number again in the request of the client that takes it.

// probeInterval is how often the machines are checked for a fault that may delay a value.
const probeInterval = 25 * ms

// queuedValue is what the target and the providers know of one value.
type queuedValue struct {
	// putBy is set once the reply with the value has reached an engine, at putAt.
	putBy participant
	putAt time.Duration
	// takenBy is set once an engine has given its provider a call with the value. seenAt is when the target got that
	// call, or traffic.Never.
	takenBy participant
	seenAt  time.Duration
}

// participant is one agent in one run.
type participant struct{ run, agent string }

func (v *queuedValue) wasSeen() bool { return v.seenAt != traffic.Never }

// period is a time in which a fault may delay values.
type period struct{ from, until time.Duration }

// newValue returns the reply that brings a new value.
func (t *target) newValue() (call.Reply, *queuedValue) {
	v := &queuedValue{seenAt: traffic.Never}
	t.values = append(t.values, v)
	return call.Reply{Status: call.StatusOK, Result: `{"json":` + strconv.Itoa(len(t.values)-1) + "}"}, v
}

// valueOf returns the value in a taker's request.
func (t *target) valueOf(req request) *queuedValue {
	i, err := strconv.Atoi(req.item)
	if err != nil || i < 0 || i >= len(t.values) || t.values[i].putBy.run == "" {
		t.fail(takenOnce, "%s took %q, which nobody has put", req.holder, req.item)
		return new(queuedValue)
	}
	return t.values[i]
}

func (t *target) seeValue(req request) {
	v := t.valueOf(req)
	if v.wasSeen() {
		t.fail(takenOnce, "%s took %s, which was taken at %s", req.holder, req.item, v.seenAt)
	}
	if from := t.run(v.putBy.run); from != nil && from.freshStart != t.run(req.run).freshStart && !t.dataLost {
		t.fail(startsEmpty, "%s took %s, which %s had put", req.run, req.item, from.id)
	}
	v.seenAt, t.lastTakeAt = t.now, t.now
	t.counts["value taken"]++
}

// probeMachines notes the periods in which a fault may delay values. A graceful leave is not one. processes are those
// that the last probe saw.
func (t *target) probeMachines(processes []*process) {
	disturbed := false
	for _, p := range processes {
		disturbed = disturbed || p.dead && !p.exited
	}
	processes = processes[:0]
	for _, m := range t.machines {
		p := m.process
		faultyUntil := max(m.frozenUntil, m.partitionedUntil, m.slowUntil, m.watchStalledUntil)
		disturbed = disturbed || m.drift != 0 || t.now < faultyUntil
		if n := len(p.runners); n > 0 && !p.dead {
			disturbed = disturbed || p.runners[n-1].provider == nil && !p.runners[n-1].halted
		}
		if !p.dead {
			processes = append(processes, p)
		}
	}
	if disturbed {
		t.noteDisturbance()
	}
	t.schedule(probeInterval, func() { t.probeMachines(processes) })
}

// noteDisturbance allows for the election of a leader, and then for the expiry of an owner.
func (t *target) noteDisturbance() {
	until := t.now + 2*t.timeout + state.ExpiryMargin
	if n := len(t.disturbances); n > 0 && t.disturbances[n-1].until >= t.now {
		t.disturbances[n-1].until = until
	} else {
		t.disturbances = append(t.disturbances, period{t.now - probeInterval, until})
	}
}

// wasCalm reports whether no fault may have delayed a value between two times.
func (t *target) wasCalm(from, until time.Duration) bool {
	for _, p := range t.disturbances {
		if p.from <= until && from <= p.until {
			return false
		}
	}
	return true
}
