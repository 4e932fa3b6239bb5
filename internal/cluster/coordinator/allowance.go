package coordinator

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// lastPart says that the last twentieth of total_sessions stays with the agents
// that have clients for it. They all run short about then, and moving sessions
// would only stop and start clients.
const lastPart = 20

// counted returns the populations that have total_sessions.
func (r *run) counted() (all []*program.Population) {
	if r.simulation != nil {
		for _, p := range r.simulation.Populations {
			if p.TotalSessions > 0 {
				all = append(all, p)
			}
		}
	}
	return all
}

// allowFirst divides each closed population's sessions as its clients will be.
func (r *run) allowFirst(hands map[string]state.Assignment) {
	ids := slices.Sorted(maps.Keys(hands))
	for _, p := range r.counted() {
		if p.Model == program.Open {
			continue
		}
		seats := make([]int64, len(ids))
		for i, id := range ids {
			seats[i] = traffic.Share(hands[id].Shards).Count(int64(max(p.PeakClients(r.simulation.End), 1)))
		}
		for i, n := range divide(p.TotalSessions, seats) {
			grant(hands, ids[i], p.Name, state.SessionQuota{Sessions: n})
		}
	}
}

func grant(hands map[string]state.Assignment, id, population string, a state.SessionQuota) {
	if h := hands[id]; h.Quotas[population] != a {
		h.Quotas = with(h.Quotas, population, a)
		hands[id] = h
	}
}

// divide splits a number by weights. If they are all 0, so are the parts.
func divide(n int64, weights []int64) []int64 {
	parts, rest := make([]int64, len(weights)), sum(weights)
	for i, w := range weights {
		if w > 0 {
			parts[i] = n/rest*w + (n%rest*w+rest-1)/rest
			n, rest = n-parts[i], rest-w
		}
	}
	return parts
}

func sum(numbers []int64) (total int64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// allow keeps total_sessions exact. It acts only while every agent has answered
// its hand, as only then is it known what each can still book.
func (r *run) allow(next map[string]state.Assignment) {
	counted := r.counted()
	if len(counted) == 0 {
		return
	}
	ids := slices.DeleteFunc(r.dealt(), r.closing)
	if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !r.answered(id) }) {
		return
	}
	moving := len(r.Sharing.Unassigned) > 0 || slices.ContainsFunc(ids, func(id string) bool { return next[id].Shards != r.Assignments[id].Shards })
	for _, p := range counted {
		var settled bool
		if p.Model == program.Open {
			settled = r.makeUp(p, ids, next, moving)
		} else {
			settled = r.ration(p, ids, next)
		}
		if !settled || slices.ContainsFunc(ids, func(id string) bool { return !r.progress[id].Statuses[p.Name].Idle }) {
			continue
		}
		for _, id := range ids {
			a := next[id].Quotas[p.Name]
			a.Reached = p.TotalSessions
			grant(next, id, p.Name, a)
		}
	}
}

// ration moves a closed population's sessions to where its clients are, and
// reports whether all have been booked. What is taken from one agent is free for
// another only once it has answered.
func (r *run) ration(p *program.Population, ids []string, next map[string]state.Assignment) (settled bool) {
	free := r.unbooked(p)
	seats, left, hungry := make([]int64, len(ids)), make([]int64, len(ids)), false
	for i, id := range ids {
		stake := r.progress[id].Statuses[p.Name]
		seats[i], left[i] = int64(stake.Desired), max(next[id].Quotas[p.Name].Sessions-stake.Admitted, 0)
		hungry = hungry || seats[i] > 0 && left[i] == 0
	}
	unbooked := max(free, 0)
	free -= sum(left)
	fair, wanting := divide(unbooked, seats), make([]int64, len(ids))
	for i := range ids {
		wanting[i] = max(fair[i]-left[i], 0)
	}
	plenty := unbooked > max(p.TotalSessions/lastPart, 2*sum(seats))
	granting := free > 0 && sum(wanting) > 0
	for i, id := range ids {
		old := next[id].Quotas[p.Name]
		keep := left[i]
		if granting {
			more := min(wanting[i], free)
			keep, free = keep+more, free-more
		} else if free < 0 || hungry && (plenty || seats[i] == 0) {
			keep = min(keep, fair[i])
		}
		if keep != left[i] {
			grant(next, id, p.Name, state.SessionQuota{Sessions: r.progress[id].Statuses[p.Name].Admitted + keep, Before: old.Sessions})
		} else if old.Before > old.Sessions {
			grant(next, id, p.Name, state.SessionQuota{Sessions: old.Sessions})
		}
	}
	return unbooked == 0
}

// unbooked is how many of total_sessions no agent has booked. It is negative if they have gone over.
func (r *run) unbooked(p *program.Population) int64 {
	n := p.TotalSessions - r.Sharing.Used[p.Name] - r.reportedLate(p.Name)
	for id := range r.Assignments {
		n -= r.progress[id].Statuses[p.Name].Admitted
	}
	return n
}
