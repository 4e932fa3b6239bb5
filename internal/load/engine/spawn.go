package engine

import "time"

// This file has the engine's side of a client's life: it creates clients, asks them to leave, and counts them.

// vacancy is what a client passes on to its replacement: its pace and its back-off.
type vacancy struct {
	sessionDue time.Duration
	backoffs   uint8
	// route is set if the client left because its id now belongs to this other route.
	route string
}

func (e *Engine) spawn(p *population, id int64, due time.Duration) {
	if len(p.vacancies) > 0 && p.vacancies[0].route != "" {
		id = p.script.NextIDOnRoute(p.vacancies[0].route, &p.run.share, id)
	}
	c := e.newClient(p, id, due)
	c.sessionDue = p.firstSessionDue(id, due)
	if len(p.vacancies) > 0 {
		c.sessionDue, c.backoffs, c.replacement = p.vacancies[0].sessionDue, p.vacancies[0].backoffs, true
		p.vacancies = p.vacancies[1:]
	}
	e.startClient(c)
}

// newClient adds a client that no worker has yet. The caller has counted its first session in admittedSessions.
func (e *Engine) newClient(p *population, id int64, due time.Duration) *client {
	e.first.stepWork++
	e.lastClientHandle++
	p.nextID = max(p.nextID, id+1)
	if p.model.IsOpen() {
		id += p.run.idShift
	}
	c := &client{population: p, id: id, handle: e.lastClientHandle, sessionDue: due}
	c.phase, c.hasReservedSession = starting, true
	c.main.client, c.main.due, c.main.Owner = c, due, &c.main
	c.setDetails(noDetails)
	p.lineage.size++
	p.staying.Add(c)
	if p.cache != nil {
		c.item = e.takeItem(p.cache)
	}
	return c
}

func (e *Engine) startClient(c *client) {
	w := e.pickWorker(c.population)
	c.worker.Store(int32(w.index))
	e.order(w, startOrder{c})
}

func (e *Engine) workerOf(c *client) *Worker { return e.workers[c.worker.Load()] }

type startOrder struct{ client *client }

func (o startOrder) carryOut(w *Worker) {
	w.addClient(o.client)
	w.startClient(o.client)
}

// retire asks a client to leave once its session is over, and within grace.
func (e *Engine) retire(c *client) {
	c.population.staying.Remove(c)
	c.population.leaving.Add(c)
	c.leaving = true
	e.order(e.workerOf(c), retireOrder{c})
}

type retireOrder struct{ client *client }

func (o retireOrder) carryOut(w *Worker) {
	if w.has(o.client) {
		w.retire(o.client)
		return
	}
	// The client is moving, and the order follows it.
	to := w.engine.workerOf(o.client)
	to.orders.Post(o)
	w.requestStep(to.index)
}

// recheckWait resumes a client whose wait's `until` has become true. The workers must be locked.
func (e *Engine) recheckWait(c *client) {
	if w := e.workerOf(c); c.main.stage == waiting && w.has(c) {
		w.recheckWait(c)
	}
}

// clientActive is the notice that a client is past on_start.
type clientActive struct{ population *population }

func (n clientActive) apply(*Engine) { n.population.active++ }

// clientRemoved is the notice that a client is gone. Its worker no longer changes the fields that apply reads.
type clientRemoved struct{ client *client }

func (n clientRemoved) apply(e *Engine) {
	c, p := n.client, n.client.population
	if c.leaving {
		p.leaving.Remove(c)
	} else {
		p.staying.Remove(c)
	}
	if c.leftVacancy && !c.leaving {
		p.addVacancy(c)
	}
	if c.departure != nil && c.departure.transferred {
		p.transferredClients--
		p.run.sampleDue = p.run.sampleDue || p.transferredClients == 0
	}
	if c.wasActive {
		p.active--
	}
	if c.lingered {
		p.run.lingeringClients++
	}
	p.lineage.size--
	e.scheduleResize(p.current)
	if p.script.Simulation.Limits.MaxClients > 0 {
		for _, other := range p.run.populations {
			e.scheduleResize(other)
		}
	}
}

func (p *population) addVacancy(c *client) {
	vacant := vacancy{sessionDue: c.sessionDue, backoffs: c.backoffs}
	if s := p.script.ForClient(c.id); !s.SameRoute(c.main.script.script) {
		vacant.route = s.Route
	}
	p.vacancies = append(p.vacancies, vacant)
}

// lingeringEnded is the notice that a removed client's last call has ended.
type lingeringEnded struct{ run *run }

func (n lingeringEnded) apply(*Engine) { n.run.lingeringClients-- }

// eachClient visits every client of the population; visit may remove the client that it is given.
func (p *population) eachClient(visit func(*client)) {
	for _, c := range []*client{p.leaving.Last(), p.staying.Last()} {
		for c != nil {
			before := c.Previous()
			visit(c)
			c = before
		}
	}
}
