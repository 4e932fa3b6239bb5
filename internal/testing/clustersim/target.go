package clustersim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// visit is a request as the target sees it.
type visit struct {
	template
	// holder tells one client, restoration or outside lease from all others.
	holder, id, item string
}

// target keeps its own record of all that reaches it, and judges each request as it comes.
// Besides requests, it knows only what a user would: the commands, and what they report.
type target struct {
	*world
	runs  []*load
	items map[string]*account
	// silentFrom is the bound of the halt that is latched, or traffic.Never.
	silentFrom time.Duration
}

// account is what an item stands for.
type account struct {
	// holders are all that it has had, the present one last.
	holders []string
	// user is the holder whose use has not been cured.
	user string
}

// load is what the target has seen of one run.
type load struct {
	id string
	// plans are by revision, from the first.
	plans []plan
	// started is the zero of its clock, and silentFrom when it must have stopped; either may be traffic.Never.
	started, silentFrom time.Duration
	requests            int64
	// sessions counts those that began, and newest is the id of the last client to do so.
	sessions, newest int
	// clients are by their ids in the run.
	clients map[string]*client
	// begun counts each agent's sessions, and unclaimed those of them that no stored sample had claimed.
	begun, unclaimed map[string]int
	// excused counts the unclaimed sessions of the agents that were lost.
	excused int
}

// plan is a level, and the time in which some agent may be working to it.
type plan struct {
	level       int
	from, until time.Duration
}

type client struct {
	holder      string
	first, last time.Duration
	sessions    int
}

func newTarget(w *world) *target {
	return &target{world: w, items: map[string]*account{}, silentFrom: traffic.Never}
}

// run returns nil for the restoring of a pool.
func (t *target) run(id string) *load {
	if i := slices.IndexFunc(t.runs, func(l *load) bool { return l.id == id }); i >= 0 {
		return t.runs[i]
	}
	return nil
}

func (t *target) hearApply(run string, level int) {
	if t.lift(); t.run(run) == nil {
		t.runs = append(t.runs, &load{
			id: run, started: traffic.Never, silentFrom: traffic.Never, clients: map[string]*client{},
			begun: map[string]int{}, unclaimed: map[string]int{},
		})
	}
	l := t.run(run)
	l.plans = append(l.plans, plan{level, t.now, traffic.Never})
}

func (t *target) lift() { t.silentFrom = traffic.Never }

func (t *target) hearHalt() {
	t.silentFrom = min(t.silentFrom, t.now+t.timeout)
	for _, l := range t.runs {
		l.silentFrom = min(l.silentFrom, t.silentFrom)
	}
}

// hearRun holds a record to its word: that a run has ended, or has left a revision behind.
func (t *target) hearRun(r *state.Run) {
	l := t.run(r.ID)
	if r.Phase.Ended() {
		l.silentFrom = min(l.silentFrom, t.now)
	}
	if !r.StartedAt.IsZero() {
		l.started = r.StartedAt.Sub(epoch)
	}
	l.excused = 0
	for agent := range r.Sharing.Charged {
		l.excused += l.unclaimed[agent]
	}
	for i := range max(r.Revision-1, 0) {
		l.plans[i].until = min(l.plans[i].until, t.now)
	}
}

// serve returns the result of a provider's request.
func (t *target) serve(v visit) string {
	t.happened["request"]++
	if t.tracing {
		t.note("    %s of %s: id %s, item %s, from %s", v.action, v.run, v.id, v.item, v.holder)
	}
	l := t.run(v.run)
	if t.now > t.silentFrom || l != nil && t.now > l.silentFrom {
		t.fail(haltHolds, "%s sent %s for %s", v.holder, v.action, v.run)
	}
	if l != nil {
		t.count(l, v)
	}
	return `{"json":` + strconv.FormatBool(t.shape.items > 0 && t.touch(v)) + "}"
}

// touch reports whether an item is in need of a cure.
func (t *target) touch(v visit) bool {
	a := t.items[v.item]
	if a == nil {
		a = &account{}
		t.items[v.item] = a
	}
	if i, last := slices.Index(a.holders, v.holder), len(a.holders)-1; i < 0 {
		a.holders = append(a.holders, v.holder)
	} else if i < last {
		t.fail(oneHolder, "%s is with both %s and %s", v.item, v.holder, a.holders[last])
	}
	switch {
	case v.action == "examine":
	case v.action == "cure":
		a.user = ""
	case a.user != "" && a.user != v.holder:
		t.fail(restored, "%s got %s as %s left it", v.holder, v.item, a.user)
	default:
		a.user = v.holder
	}
	return a.user != ""
}

func (t *target) count(l *load, v visit) {
	c := l.clients[v.id]
	if c == nil {
		c = &client{holder: v.holder, first: t.now}
		l.clients[v.id] = c
	}
	if l.requests, c.last = l.requests+1, t.now; c.holder != v.holder {
		t.fail(withinPlan, "client %s of %s was played by both %s and %s", v.id, l.id, c.holder, v.holder)
	}
	if v.action != "enter" {
		return
	}
	c.sessions, l.sessions = c.sessions+1, l.sessions+1
	l.newest, _ = strconv.Atoi(v.id) // self.id is a number
	if t.shape.total > 0 {
		t.countClaim(l, v)
	}
	switch s, begun := t.shape, l.sessions; {
	case s.total > 0 && begun > s.total+l.excused:
		t.fail(withinPlan, "%s began %d sessions of %d, and lost agents %d unclaimed", l.id, begun, s.total, l.excused)
	case s.paced && c.sessions > int((t.now-c.first)/pace)+2:
		t.fail(withinPlan, "client %s of %s began %d sessions in %s", v.id, l.id, c.sessions, t.now-c.first)
	case s.open && float64(begun) > l.arrivals(t.now+2*state.MaxSkew):
		t.fail(withinPlan, "%s had %d arrivals, where its plans allow %.1f", l.id, begun, l.arrivals(t.now+2*state.MaxSkew))
	}
}

// countClaim notes whether the store could tell of a session, should its agent be lost now.
func (t *target) countClaim(l *load, v visit) {
	agent, _, _ := strings.Cut(v.holder, ".")
	l.begun[agent]++
	for _, s := range slices.Backward(t.store.history) {
		if s.Run == l.id && s.Agent == agent && s.Statuses[populationName].Claimed >= int64(l.begun[agent]) {
			return
		}
	}
	l.unclaimed[agent]++
}

// ceiling is the highest level that may be in force at some moment between two times.
func (l *load) ceiling(from, until time.Duration) (level int) {
	for _, p := range l.plans {
		if p.from <= until && from <= p.until {
			level = max(level, p.level)
		}
	}
	return level
}

// arrivals is the most that the plans allow by a time. Each may have one at its very start.
func (l *load) arrivals(by time.Duration) float64 {
	const grain = 100 * ms
	n := float64(len(l.plans))
	for at := l.started; at < by; at += grain {
		n += float64(l.ceiling(at-state.MaxSkew, at+grain+state.MaxSkew)) * min(grain, by-at).Seconds()
	}
	return n
}

// present counts the clients that were seen both no later and no earlier than a time.
func (l *load) present(at time.Duration) (n int) {
	for _, c := range l.clients {
		if c.first <= at && at <= c.last {
			n++
		}
	}
	return n
}
