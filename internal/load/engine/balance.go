package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/balance"
)

// This file spreads clients over the workers. A client's random numbers and counts do not depend on where it runs.

// maxPendingOrders is how far a worker may fall behind before the first worker takes the new clients in its place.
// That slows the engine down, so that an overloaded agent drops arrivals as it would with one worker.
const maxPendingOrders = 2 * workPerStep

// Clients that are created in a row lie next to each other in memory, so a worker gets several in a row: at most
// maxClientsInRow, and few enough to give each worker minTurns turns.
const maxClientsInRow, minTurns = 32, 16

// SetWorkers spreads the clients over a number of workers. Workers beyond that number must still be stepped when they
// ask for it, since a client moves only when it has no call in flight.
func (e *Engine) SetWorkers(now time.Duration, n int) {
	e.advanceClock(now)
	e.lockWorkers()
	for len(e.workers) < n {
		w := newWorker(e, len(e.workers))
		w.mu.Lock()
		w.setClock(e.now)
		e.workers, e.locked = append(e.workers, w), true
	}
	e.activeWorkers = n
	for _, r := range e.runs {
		e.addParts(r)
	}
	e.releaseWorkers()
	for _, r := range e.runs {
		e.balance(r)
	}
}

// pickWorker returns the worker for a population's next client.
func (e *Engine) pickWorker(p *population) *Worker {
	if e.activeWorkers == 1 || p.script.Auxiliary != "" {
		return e.first
	}
	p.placedInRow++
	if p.placedInRow > min(p.lineage.size/(minTurns*e.activeWorkers), maxClientsInRow) {
		p.placedOn, p.placedInRow = p.placedOn+1, 1
	}
	w := e.workers[p.placedOn%e.activeWorkers]
	if w.orders.Len()+len(w.unposted) > maxPendingOrders {
		return e.first
	}
	return w
}

// balance has workers pass on the closed clients that they have too many of. Arrivals end by themselves.
func (e *Engine) balance(r *run) {
	if len(e.workers) == 1 {
		return
	}
	offset := 0 // so that the remainders of different populations go to different workers
	for _, name := range slices.Sorted(maps.Keys(r.lineages)) {
		lin := r.lineages[name]
		counts, total := make([]int, len(e.workers)), 0
		for i, part := range lin.parts {
			counts[i] = int(part.closedClients.Load())
			total += counts[i]
		}
		plan := balance.PlanMoves(counts, e.activeWorkers, offset)
		offset += total
		wasMoving := lin.moving
		lin.moving = slices.ContainsFunc(plan, func(quotas []balance.Move) bool { return len(quotas) > 0 })
		for i := 0; i < len(plan) && (lin.moving || wasMoving); i++ {
			e.order(e.workers[i], moveOrder{lin.parts[i], plan[i]})
		}
	}
}

// moveOrder replaces the moves that a worker has yet to make for a population.
type moveOrder struct {
	part   *lineagePart
	quotas []balance.Move
}

func (o moveOrder) carryOut(*Worker) { o.part.quotas = o.quotas }

// afterMove is a timer setting that never fires. It keeps a task stopped until moveClients sets the real time.
const afterMove = traffic.Never - 2

// clientMove is a client on its way to another worker.
type clientMove struct {
	client *client
	to     int
	// due holds when the client's timers fire: that of its main task, and then those of its tickers.
	due []time.Duration
}

// offerClient marks a client to be moved at the end of the Step, if the worker has too many. It reports whether it did.
func (w *Worker) offerClient(c *client) bool {
	part := w.part(c)
	if len(part.quotas) == 0 || !c.canMove() {
		return false
	}
	w.moves = append(w.moves, clientMove{client: c, to: part.quotas[0].To})
	part.quotas[0].Clients--
	if part.quotas[0].Clients == 0 {
		part.quotas = part.quotas[1:]
	}
	return true
}

// canMove reports whether a client is a closed one, of which its worker has nothing but timers.
func (c *client) canMove() bool {
	return c.main.script.Model == program.Closed && (c.phase == inSession || c.phase == betweenSessions) &&
		c.departure == nil && c.inFlight == 0 && c.main.invocations == nil && len(c.polls()) == 0
}

func (c *client) timers() []*workerTimer {
	all := []*workerTimer{&c.main.workerTimer}
	if c.background != nil {
		for _, k := range c.background.tickers {
			all = append(all, &k.workerTimer)
		}
	}
	return all
}

func (w *Worker) moveClients() {
	for _, move := range w.moves {
		c := move.client
		if w.has(c) && w.timers.Due(&c.main.workerTimer) == afterMove {
			w.timers.Set(&c.main.workerTimer, c.main.due)
		}
		if !w.has(c) || !c.canMove() {
			continue
		}
		for _, t := range c.timers() {
			move.due = append(move.due, w.timers.Due(t))
			w.timers.Stop(t)
		}
		w.part(c).closedClients.Add(-1)
		c.worker.Store(int32(move.to))
		w.engine.workers[move.to].orders.Post(move)
		w.requestStep(move.to)
	}
	clear(w.moves)
	w.moves = w.moves[:0]
}

// has reports whether a client that has been started is on this worker, and not on its way to or from it.
func (w *Worker) has(c *client) bool {
	return int(c.worker.Load()) == w.index && c.main.script.worker == w
}

func (move clientMove) carryOut(w *Worker) {
	c, t := move.client, &move.client.main
	t.script = w.bind(t.script.script)
	if t.behavior != nil {
		t.behavior = t.script.behavior(t.behavior.Behavior)
	}
	for i := range t.callers {
		t.callers[i].behavior = t.script.behavior(t.callers[i].behavior.Behavior)
	}
	for i, timer := range c.timers() {
		w.timers.Set(timer, move.due[i])
	}
	w.part(c).closedClients.Add(1)
	w.recheckWait(c) // shared state may have changed meanwhile
}
