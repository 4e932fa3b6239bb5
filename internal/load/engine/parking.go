package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/paths"
)

// Most clients of a large population only think. Such a client is parked: its state is packed into one string, and its
// details go to a client that needs them. That halves its memory.

const (
	// A client is parked for a pause of at least minParkedTime, on a worker with more than minTimersToPark timers.
	minParkedTime   = time.Second
	minTimersToPark = 10_000
	// The packed state is never larger than what it replaces: the details, and a Value for each slot.
	detailsBytes, valueBytes = 256, 32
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
		if !w.has(c) || c.details == noDetails || c.inFlight > 0 || c.main.script.Auxiliary != "" {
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
	path, fits := c.path.Word()
	if !pausing || !fits || c.background != nil || c.secrets != nil || c.lostUntil > w.now || t.trace.Sampled() ||
		len(t.callers) > 0 || t.failure != "" || t.queueTime != 0 || c.arrivalWait+c.valueWait != 0 || t.unreachable {
		return false
	}
	behavior := slices.IndexFunc(t.script.Mix, func(m program.WeightedBehavior) bool { return m.Behavior == c.behavior })
	w.unpacked = append(w.unpacked[:0], value.Int(c.session), value.Int(int64(behavior+1)), value.Int(int64(path)),
		value.Int(int64(t.trace.Seed)))
	if c.lat != 0 || c.lon != 0 {
		w.unpacked = append(w.unpacked, value.Float(c.lat), value.Float(c.lon))
	}
	w.unpacked = append(w.unpacked, c.state...)
	w.packed, fits = value.AppendPacked(w.packed[:0], detailsBytes+valueBytes*len(c.state), w.unpacked...)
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
	all := value.Unpack(w.unpacked[:0], c.packedState)
	head := all[:len(all)-len(c.main.script.Client.StateNames)]
	w.unpacked, c.state, c.packedState, c.main.hasSentOrWaited = all, append(c.state, all[len(head):]...), "", true
	number := func(i int) int64 {
		n, _ := head[i].AsInt()
		return n
	}
	c.session, c.path, c.main.trace.Seed = number(0), paths.FromWord(uint64(number(2))), uint64(number(3))
	if behavior := number(1); behavior > 0 {
		c.behavior = c.main.script.Mix[behavior-1].Behavior
	}
	if origin := head[4:]; len(origin) > 0 {
		c.lat, _ = origin[0].AsFloat()
		c.lon, _ = origin[1].AsFloat()
	}
	if d := c.departure; d != nil && d.client == nil {
		w.setDeparture(c, d.began, d.graceEnd)
		if w.timers.Due(&c.main.workerTimer) == d.graceEnd {
			w.timers.Set(&c.main.workerTimer, traffic.Never-1) // its pause outlasts grace
		}
	}
}

// retireParked gives a parked client a shared departure, so that a drain needs no further memory. The client's own
// timer stands for the end of grace, if that comes first.
func (w *Worker) retireParked(c *client, graceEnd time.Duration) {
	if d := w.sharedDeparture; d == nil || d.began != w.now || d.graceEnd != graceEnd {
		w.sharedDeparture = &departure{began: w.now, graceEnd: graceEnd}
	}
	c.departure = w.sharedDeparture
	w.timers.Set(&c.main.workerTimer, min(w.timers.Due(&c.main.workerTimer), graceEnd))
}

// wakeParked unparks a client whose timer has fired. It reports whether the timer stood for the end of the pause.
func (w *Worker) wakeParked(c *client, at time.Duration) (pauseEnded bool) {
	graceEnded := c.departure != nil && c.departure.client == nil && at == c.departure.graceEnd
	w.unpark(c)
	if graceEnded {
		c.departure.wake(w, at)
	}
	return !graceEnded
}
