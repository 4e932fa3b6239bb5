package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
)

// departure is the deadline of a client that has been asked to leave: first grace, then onStopTimeout.
type departure struct {
	workerTimer
	// client is nil, and the timer is not used, in a departure that parked clients share.
	client *client
	// graceEnd is as of began. A handover may end grace sooner.
	began, graceEnd time.Duration
	graceOver       bool
	// transferred is set if the client's shard has gone to another agent.
	transferred bool
}

// retire makes a client leave once its session is over, and within grace.
func (w *Worker) retire(c *client) {
	if c.phase == removed {
		return
	}
	graceEnd := traffic.Later(w.now, c.population.run.grace)
	if c.details == noDetails && c.phase == inSession {
		w.retireParked(c, graceEnd)
		return
	}
	w.setDeparture(c, w.now, graceEnd)
	switch c.phase {
	case backingOff:
		w.removeClient(c)
	case betweenSessions:
		w.stopClient(c)
	default:
		w.recheckTakes(c)
	}
}

func (w *Worker) setDeparture(c *client, began, graceEnd time.Duration) {
	c.departure = &departure{client: c, began: began, graceEnd: graceEnd}
	c.departure.Owner = c.departure
	w.timers.Set(&c.departure.workerTimer, graceEnd)
}

func (d *departure) wake(w *Worker, _ time.Duration) {
	c := d.client
	w.unpark(c)
	if w.awaitsLateAnswer(c) {
		w.timers.Set(&d.workerTimer, w.now+recheckInterval)
		return
	}
	if d.graceOver || c.phase <= starting {
		w.markCutoffs(c)
		w.interrupt(c)
		w.removeClient(c)
		return
	}
	d.graceOver = true
	w.timers.Set(&d.workerTimer, w.now+onStopTimeout)
	if c.phase != stopping {
		w.markCutoffs(c)
		w.interrupt(c)
		w.stopClient(c)
	}
}

// stopClient ends a client's background work and runs on_stop. If a background tick runs, endPoll calls it again.
func (w *Worker) stopClient(c *client) {
	t := &c.main
	w.unpark(c)
	w.timers.Stop(&t.workerTimer)
	w.cutOffHeldStreams(c)
	c.phase = awaitingPolls
	idle := w.stopBackgrounds(c)
	if !idle {
		return
	}
	c.phase = stopping
	if s := c.population.script.ForClient(c.id); s != t.script.script && s.SameRoute(t.script.script) {
		t.script = w.bind(s)
	}
	t.resumeAt(w.now)
	w.runHook(t, "on_stop", t.script.Client.OnStop)
}

func (w *Worker) interrupt(c *client) {
	w.interruptSession(c)
	idle := w.stopBackgrounds(c)
	if !idle {
		for _, t := range c.background.polls {
			w.abortTask(t)
		}
		c.background.polls = nil
	}
}

// interruptSession aborts a client's main task, and leaves its background work alone.
func (w *Worker) interruptSession(c *client) {
	sessions := c.sessions()
	isArriving := c.phase == starting && c.population.script.Model == program.Open
	if isArriving {
		w.countSession(c)
	}
	if isArriving || c.phase == inSession {
		sessions.Interrupted++
		if c.details != noDetails && (c.main.lackedValues || c.main.awaitsValues()) {
			sessions.Starved++
		}
	}
	if c.details != noDetails { // a parked client has nothing to abort but its timer, which its removal stops
		w.abortTask(&c.main)
	}
}

// removeAndReplace removes a client, and leaves a vacancy if another is to replace it.
func (w *Worker) removeAndReplace(c *client) {
	c.leftVacancy = c.needsReplacement || c.phase == backingOff
	w.removeClient(c)
}

func (w *Worker) removeClient(c *client) {
	p := c.population
	w.timers.Stop(&c.main.workerTimer)
	if c.departure != nil {
		w.timers.Stop(&c.departure.workerTimer)
	}
	if c.hasReservedSession {
		w.releaseSession(c)
	}
	if p.script.Model == program.Closed {
		w.part(c).closedClients.Add(-1)
	}
	c.wasActive, c.lingered = c.phase > backingOff, c.inFlight > 0 && w.index > 0
	c.phase = removed
	w.releaseClient(c)
	for _, provider := range p.run.providers {
		b := w.batch(provider)
		b.EndedClients = append(b.EndedClients, c.handle)
	}
	w.notify(clientRemoved{c})
	if c.details != noDetails {
		w.idleClients = append(w.idleClients, c)
	}
}

// releaseClient gives back the item of a removed client once it has no call in flight, so that none of its requests can
// reach the target after the next holder's.
func (w *Worker) releaseClient(c *client) {
	if c.phase != removed || c.inFlight > 0 {
		return
	}
	switch p := c.population; {
	case c.item == nil:
	case p.restorer != nil:
		w.notify(itemReturned{p.restorer.cache.Name, c.restoration.Result})
	default:
		w.notify(itemReturned{p.cache.Name, pool.Return{Ticket: c.item.Ticket, Outcome: pool.Used}})
	}
	c.item = nil
	if c.lingered {
		w.notify(lingeringEnded{c.population.run})
	}
}
