package engine

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

// Most clients of a large population only think. Such a client is parked: its state is packed into one string, and its
// details go to a client that needs them. That halves its memory.

const (
	// A client is parked for a pause of at least minParkedTime, on a worker with more than minTimersToPark timers.
	minParkedTime   = time.Second
	minTimersToPark = 10_000
	// The packed state is never larger than what it replaces: the details, and a Value for each slot.
	detailsBytes, valueBytes = 176, 32
	maxFreeDetails           = 2 * workPerStep
)

// noDetails are the details of a client that is parked, or not on a worker. Nothing writes to them.
var noDetails = new(details)

func (c *client) setDetails(d *details) { c.details, c.main.progress = d, &d.mainProgress }

// attachDetails gives a client empty details.
func (w *Worker) attachDetails(c *client) {
	if last := len(w.freeDetails) - 1; last >= 0 {
		c.setDetails(w.freeDetails[last])
		w.freeDetails = w.freeDetails[:last]
	} else {
		c.setDetails(new(details))
	}
	c.seed = expr.Mix(c.population.seed, uint64(c.id))
}

// pauseUntil sets a task's timer, for a pause that nothing else ends unless its client must leave.
func (w *Worker) pauseUntil(t *task, at time.Duration) {
	w.timers.Set(&t.workerTimer, at)
	if at-w.now >= minParkedTime && len(w.timers) > w.engine.minTimersToPark {
		w.idleClients = append(w.idleClients, t.client)
	}
}

// parkIdleClients takes the details of the clients that have begun a pause, or been removed. It runs at the end of a
// Step, when no function is using them.
func (w *Worker) parkIdleClients() {
	for _, c := range w.idleClients {
		if !w.has(c) || c.details == noDetails || c.inFlight > 0 || c.main.script.auxiliary != "" {
			continue
		}
		detailsAreFree := w.options.Observe == nil && (c.phase == removed || w.packState(c))
		if !detailsAreFree {
			continue
		}
		if d := c.details; len(w.freeDetails) < maxFreeDetails {
			clear(d.state)
			*d = details{state: d.state[:0], mainProgress: progress{callers: d.mainProgress.callers[:0]}}
			w.freeDetails = append(w.freeDetails, d)
		}
		c.setDetails(noDetails)
	}
	clear(w.idleClients)
	w.idleClients = w.idleClients[:0]
}

// packState reports whether a client is in a pause, and unpark can restore its details from what it has packed.
func (w *Worker) packState(c *client) bool {
	t := &c.main
	pausing := t.Armed() && (c.phase == betweenSessions || t.step != nil && t.stage == beforeExit && t.hasSentOrWaited)
	if !pausing || c.background != nil || c.secrets != nil || c.lostUntil > w.now ||
		len(t.callers) > 0 || t.failure != "" || t.queueTime != 0 || c.arrivalWait != 0 || t.unreachable {
		return false
	}
	limit, fits := detailsBytes+valueBytes*len(c.state), false
	w.packed, fits = value.AppendPacked(w.packed[:0], limit, c.state...)
	if fits && (c.lat != 0 || c.lon != 0) {
		w.packed, fits = value.AppendPacked(w.packed, limit, value.Float(c.lat), value.Float(c.lon))
	}
	if fits {
		c.packedState = string(w.packed)
	}
	return fits
}

// unpark gives a parked client its details back.
func (w *Worker) unpark(c *client) {
	if c.details != noDetails {
		return
	}
	w.attachDetails(c)
	c.state, c.packedState, c.main.hasSentOrWaited = value.Unpack(c.state, c.packedState), "", true
	if slots := len(c.main.script.Client.StateNames); len(c.state) > slots {
		c.lat, _ = c.state[slots].AsFloat()
		c.lon, _ = c.state[slots+1].AsFloat()
		c.state = c.state[:slots]
	}
}
