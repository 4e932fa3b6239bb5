package coordinator

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// tailDivisor says that the last twentieth of total_sessions stays with the agents
// that have clients for it. They all run short about then, and moving sessions
// would only stop and start clients.
const tailDivisor = 20

// populations returns the populations that have total_sessions.
func (r *run) populations() (all []*program.Population) {
	if r.simulation != nil {
		for _, p := range r.simulation.Populations {
			if p.TotalSessions > 0 {
				all = append(all, p)
			}
		}
	}
	return all
}

// setInitialQuotas divides each closed population's sessions as its clients will be.
func (r *run) setInitialQuotas(assignments map[string]state.Assignment) {
	ids := slices.Sorted(maps.Keys(assignments))
	for _, p := range r.populations() {
		if p.Model == program.Open {
			continue
		}
		clients := make([]int64, len(ids))
		for i, id := range ids {
			clients[i] = traffic.Share(assignments[id].Shards).Count(int64(max(p.PeakClients(r.simulation.End), 1)))
		}
		for i, n := range divide(p.TotalSessions, clients) {
			setQuota(assignments, ids[i], p.Name, state.SessionQuota{Sessions: n})
		}
	}
}

func setQuota(assignments map[string]state.Assignment, id, population string, quota state.SessionQuota) {
	if assignment := assignments[id]; assignment.Quotas[population] != quota {
		assignment.Quotas = withEntry(assignment.Quotas, population, quota)
		assignments[id] = assignment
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

// updateQuotas keeps total_sessions exact. It acts only while every agent has answered
// its hand, as only then is it known what each can still book.
func (r *run) updateQuotas(next map[string]state.Assignment) {
	populations := r.populations()
	if len(populations) == 0 {
		return
	}
	ids := slices.DeleteFunc(r.activeAgents(), r.isDraining)
	if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !r.hasAcked(id) }) {
		return
	}
	moving := len(r.Sharing.Unassigned) > 0 || slices.ContainsFunc(ids, func(id string) bool { return next[id].Shards != r.Assignments[id].Shards })
	for _, p := range populations {
		var settled bool
		if p.Model == program.Open {
			settled = r.replaceMissedArrivals(p, ids, next, moving)
		} else {
			settled = r.balanceQuotas(p, ids, next)
		}
		if !settled || slices.ContainsFunc(ids, func(id string) bool { return !r.progress[id].Statuses[p.Name].Idle }) {
			continue
		}
		for _, id := range ids {
			quota := next[id].Quotas[p.Name]
			quota.Reached = p.TotalSessions
			setQuota(next, id, p.Name, quota)
		}
	}
}

// balanceQuotas moves a closed population's sessions to where its clients are, and
// reports whether all have been booked. What is taken from one agent is free for
// another only once it has answered.
func (r *run) balanceQuotas(p *program.Population, ids []string, next map[string]state.Assignment) (settled bool) {
	free := r.unadmitted(p)
	clients, left, starved := make([]int64, len(ids)), make([]int64, len(ids)), false
	for i, id := range ids {
		status := r.progress[id].Statuses[p.Name]
		clients[i], left[i] = int64(status.Desired), max(next[id].Quotas[p.Name].Sessions-status.Admitted, 0)
		starved = starved || clients[i] > 0 && left[i] == 0
	}
	unadmitted := max(free, 0)
	free -= sum(left)
	fair, deficit := divide(unadmitted, clients), make([]int64, len(ids))
	for i := range ids {
		deficit[i] = max(fair[i]-left[i], 0)
	}
	plenty := unadmitted > max(p.TotalSessions/tailDivisor, 2*sum(clients))
	granting := free > 0 && sum(deficit) > 0
	for i, id := range ids {
		old := next[id].Quotas[p.Name]
		keep := left[i]
		if granting {
			more := min(deficit[i], free)
			keep, free = keep+more, free-more
		} else if free < 0 || starved && (plenty || clients[i] == 0) {
			keep = min(keep, fair[i])
		}
		if keep != left[i] {
			setQuota(next, id, p.Name, state.SessionQuota{Sessions: r.progress[id].Statuses[p.Name].Admitted + keep, Before: old.Sessions})
		} else if old.Before > old.Sessions {
			setQuota(next, id, p.Name, state.SessionQuota{Sessions: old.Sessions})
		}
	}
	return unadmitted == 0
}

// unadmitted is how many of total_sessions no agent has booked. It is negative if they have gone over.
func (r *run) unadmitted(p *program.Population) int64 {
	n := p.TotalSessions - r.Sharing.Used[p.Name] - r.reportedLate(p.Name)
	for id := range r.Assignments {
		n -= r.progress[id].Statuses[p.Name].Admitted
	}
	return n
}
