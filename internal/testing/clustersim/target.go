package clustersim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
)

// request is a request as the target sees it.
type request struct {
	template
	// holder is unique to one client, pool check or other tool's lease. client is the client's id in its run.
	holder, client, item string
}

// target is the system under test. It keeps its own record of every request, and checks each against the rules.
// Besides the requests it knows only what a user could: the commands, the faults, and what the store says.
type target struct {
	*world
	runs  []*run
	items map[string]*item
	// haltDeadline is when all load must have stopped for the halt that is set, or traffic.Never.
	haltDeadline time.Duration
	// haltRequests holds, by agent, when it must have stopped for a halt that it was asked for and has not recorded.
	haltRequests     map[string]time.Duration
	unconfirmedHalts int
	// lastDeadline is the latest send deadline that any agent has had.
	lastDeadline  time.Duration
	destroyedAt   time.Duration
	armedSchedule *schedule
	// failing is set while the target fails the second request of each session, and everFailed from then on.
	failing, everFailed bool
	// dataLost is set once the store has lost data. Nothing is then promised about who holds an item.
	dataLost bool

	// values are the queued values, by their numbers. lastTakeAt is when one last came back.
	values     []*queuedValue
	lastTakeAt time.Duration
	// disturbances are in order of time.
	disturbances []period
	// freshStarts counts the applies before which every run was stopped or over.
	freshStarts int
	// leftGracefully is a set of agents.
	leftGracefully map[string]bool
}

// item is what the target knows of one pool item.
type item struct {
	// holders lists all of its holders so far, with the current one last.
	holders []string
	// usedBy is the holder whose use has not been repaired.
	usedBy string
}

// run is what the target has seen of one run.
type run struct {
	id string
	// levels are by revision, from the first.
	levels []levelPeriod
	// startedAt is the zero of its clock, and stopBy when it must have stopped. Either may be traffic.Never.
	startedAt, stopBy time.Duration
	// lostData is set if the store lost data during or after the run. Only stopBy is then checked.
	lostData bool
	breaches int
	// agents is the set of those that have had an assignment. endOrder is higher for a run that ended later.
	agents   map[string]bool
	endOrder int
	// freshStart is the target's count of those when the run was applied.
	freshStart int

	requests int64
	// sessions counts the sessions that began, and newestClient is the id of the last one's client.
	sessions, newestClient int
	clients                map[string]*client
	// sessionsByAgent counts each agent's sessions, and unclaimed the ones that no stored sample had reserved.
	sessionsByAgent, unclaimed map[string]int
	// lostUnclaimed counts the unclaimed sessions of the agents that were lost.
	lostUnclaimed int
}

// levelPeriod is a level of load, and the period in which some agent may be applying it.
type levelPeriod struct {
	level       int
	from, until time.Duration
}

type client struct {
	holder string
	// first and last are the times of its first and its latest request.
	first, last time.Duration
	sessions    int
}

func newTarget(w *world) *target {
	return &target{
		world: w, items: map[string]*item{}, haltDeadline: traffic.Never, haltRequests: map[string]time.Duration{},
		leftGracefully: map[string]bool{},
	}
}

// run returns nil for the id under which a pool's items are restored.
func (t *target) run(id string) *run {
	if i := slices.IndexFunc(t.runs, func(r *run) bool { return r.id == id }); i >= 0 {
		return t.runs[i]
	}
	return nil
}

func (t *target) startFailing() {
	t.recordEvent("failing target", "")
	t.failing, t.everFailed = true, true
}

// serve returns the reply to a request, and the value that its client is to put, if any.
func (t *target) serve(agent string, req request) (call.Reply, *queuedValue) {
	t.counts["request"]++
	if t.tracing {
		t.logf("    %s of %s: id %s, item %s, from %s", req.action, req.run, req.client, req.item, req.holder)
	}
	r := t.run(req.run)
	bound, haltRequested := t.haltRequests[agent]
	if t.now > t.haltDeadline || r != nil && t.now > r.stopBy || haltRequested && t.now > bound {
		t.fail(stopsInTime, "%s sent %s for %s", req.holder, req.action, req.run)
	}
	if req.action == takerAction {
		r.requests++
		t.seeValue(req)
		return call.Reply{Status: call.StatusOK, Result: "{}"}, nil
	}
	if r != nil && !r.lostData {
		t.count(r, agent, req)
	}
	if t.shape.queue.capacity > 0 {
		return t.newValue()
	}
	if t.failing && req.action == "leave" {
		return call.Reply{Status: call.StatusRejected, Result: "{}", ErrorKind: "status_500", Error: "it is failing"}, nil
	}
	needsRepair := t.shape.poolItems > 0 && t.useItem(req)
	return call.Reply{Status: call.StatusOK, Result: `{"json":` + strconv.FormatBool(needsRepair) + "}"}, nil
}

// useItem reports whether the request's item then needs repair.
func (t *target) useItem(req request) bool {
	it := cmp.Or(t.items[req.item], new(item))
	t.items[req.item] = it
	if i, last := slices.Index(it.holders, req.holder), len(it.holders)-1; i < 0 {
		it.holders = append(it.holders, req.holder)
	} else if i < last && !t.dataLost {
		t.fail(oneHolder, "%s is with both %s and %s", req.item, req.holder, it.holders[last])
	}
	switch {
	case req.action == "inspect":
	case req.action == "repair":
		it.usedBy = ""
	case it.usedBy != "" && it.usedBy != req.holder && !t.dataLost:
		t.fail(restored, "%s got %s as %s left it", req.holder, req.item, it.usedBy)
	default:
		it.usedBy = req.holder
	}
	return it.usedBy != ""
}

func (t *target) count(r *run, agent string, req request) {
	c := r.clients[req.client]
	if c == nil {
		c = &client{holder: req.holder, first: t.now}
		r.clients[req.client] = c
	}
	r.requests++
	c.last = t.now
	if c.holder != req.holder {
		t.fail(withinPlan, "client %s of %s was played by both %s and %s", req.client, r.id, c.holder, req.holder)
	}
	if req.action != "enter" {
		return
	}
	c.sessions++
	r.sessions++
	r.newestClient, _ = strconv.Atoi(req.client) // self.id is a number
	if t.shape.totalSessions > 0 {
		t.countClaim(r, agent)
	}
	switch s := t.shape; {
	case s.totalSessions > 0 && r.sessions > s.totalSessions+r.lostUnclaimed:
		t.fail(withinPlan, "%s began %d sessions of %d, and lost agents %d unclaimed", r.id, r.sessions, s.totalSessions,
			r.lostUnclaimed)
	case s.paced && c.sessions > int((t.now-c.first+2*t.maxSkew)/pace)+2:
		t.fail(withinPlan, "client %s of %s began %d sessions in %s", req.client, r.id, c.sessions, t.now-c.first)
	case s.open && float64(r.sessions) > t.maxArrivals(r):
		t.fail(withinPlan, "%s had %d arrivals, where its plans allow %.1f", r.id, r.sessions, t.maxArrivals(r))
	}
}

// countClaim counts a session as unclaimed unless one of its agent's stored samples has reserved it.
func (t *target) countClaim(r *run, agent string) {
	r.sessionsByAgent[agent]++
	for _, s := range slices.Backward(t.store.Samples) {
		if s.Run == r.id && s.Agent == agent && s.Statuses[populationName].Claimed >= int64(r.sessionsByAgent[agent]) {
			return
		}
	}
	r.unclaimed[agent]++
}

// maxLevel is the highest level that a run may have at some moment between two times.
func (t *target) maxLevel(r *run, from, until time.Duration) float64 {
	level := 0
	for _, p := range r.levels {
		if p.from <= until && from <= p.until {
			level = max(level, p.level)
		}
	}
	if !t.shape.curved {
		return float64(level)
	}
	return 1 + float64(level-1)*min((until+2*t.maxSkew-r.startedAt).Seconds()/rampTime.Seconds(), 1)
}

// maxArrivals is the most arrivals that a run's levels allow by now. Each level may add one at its very start.
func (t *target) maxArrivals(r *run) float64 {
	const step = 100 * ms
	n, by := float64(len(r.levels)), t.now+2*t.maxSkew
	for at := r.startedAt; at < by; at += step {
		n += t.maxLevel(r, at-t.maxSkew, at+step+t.maxSkew) * min(step, by-at).Seconds()
	}
	return n
}

// clientsPresentAt counts the clients that were seen both at or before a time, and at or after it.
func (r *run) clientsPresentAt(at time.Duration) (n int) {
	for _, c := range r.clients {
		if c.first <= at && at <= c.last {
			n++
		}
	}
	return n
}
