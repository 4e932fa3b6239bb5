package coordinator

import (
	"cmp"
	"maps"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// The last 1/tailDivisor of total_sessions is not moved between agents that have clients. All agents run short at about
// that time, so moving sessions would only stop and start clients.
const tailDivisor = 20

// quotaPopulations returns the populations that have total_sessions.
func (r *run) quotaPopulations() (populations []*program.Population) {
	if r.simulation != nil {
		for _, p := range r.simulation.Populations {
			if p.TotalSessions > 0 {
				populations = append(populations, p)
			}
		}
	}
	return populations
}

// setInitialQuotas divides each closed population's total_sessions in proportion to the agents' clients.
func (r *run) setInitialQuotas(assignments map[string]state.Assignment) {
	ids := slices.Sorted(maps.Keys(assignments))
	for _, p := range r.quotaPopulations() {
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

// divide splits n in proportion to the weights. If all weights are 0, so are all parts.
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

// updateQuotas keeps total_sessions exact across agents. A quota is how many sessions an agent may admit (start, or
// reserve for a client). It acts only while every agent has acknowledged its assignment, and so its quota.
func (r *run) updateQuotas(next map[string]state.Assignment) {
	populations := r.quotaPopulations()
	if len(populations) == 0 {
		return
	}
	ids := slices.DeleteFunc(r.activeAgents(), r.isDraining)
	if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !r.hasAcked(id) }) {
		return
	}
	shardsChange := func(id string) bool { return next[id].Shards != r.Assignments[id].Shards }
	moving := len(r.Sharing.Unassigned) > 0 || slices.ContainsFunc(ids, shardsChange)
	for _, p := range populations {
		var settled bool
		if p.Model == program.Open {
			settled = r.replaceMissedArrivals(p, ids, next, moving)
		} else {
			settled = r.balanceQuotas(p, ids, next)
		}
		if !settled || !r.allIdle(p, ids) {
			continue
		}
		for _, id := range ids {
			quota := next[id].Quotas[p.Name]
			quota.Reached = p.TotalSessions
			setQuota(next, id, p.Name, quota)
		}
	}
}

// allIdle reports whether each of the agents has used up its quota of a population, and has no client of it left.
func (r *run) allIdle(p *program.Population, ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool { return !r.progress[id].Statuses[p.Name].Idle })
}

// balanceQuotas moves a closed population's remaining sessions to the agents that have clients for them, and reports
// whether all have been admitted. Sessions taken from an agent are reassigned only once it has acknowledged that.
func (r *run) balanceQuotas(p *program.Population, ids []string, next map[string]state.Assignment) (settled bool) {
	free := r.unadmitted(p)
	clients, remaining, starved := make([]int64, len(ids)), make([]int64, len(ids)), false
	for i, id := range ids {
		status := r.progress[id].Statuses[p.Name]
		clients[i] = int64(status.Desired)
		remaining[i] = max(next[id].Quotas[p.Name].Sessions-status.Admitted, 0)
		starved = starved || clients[i] > 0 && remaining[i] == 0
	}
	unadmitted := max(free, 0)
	free -= sum(remaining)
	fair, deficit := divide(unadmitted, clients), make([]int64, len(ids))
	for i := range ids {
		deficit[i] = max(fair[i]-remaining[i], 0)
	}
	beforeTail := unadmitted > max(p.TotalSessions/tailDivisor, 2*sum(clients))
	granting := free > 0 && sum(deficit) > 0
	for i, id := range ids {
		old := next[id].Quotas[p.Name]
		keep := remaining[i]
		if granting {
			more := min(deficit[i], free)
			keep, free = keep+more, free-more
		} else if free < 0 || starved && (beforeTail || clients[i] == 0) {
			keep = min(keep, fair[i])
		}
		if keep != remaining[i] {
			admitted := r.progress[id].Statuses[p.Name].Admitted
			setQuota(next, id, p.Name, state.SessionQuota{Sessions: admitted + keep, Before: old.Sessions})
		} else if old.Before > old.Sessions {
			setQuota(next, id, p.Name, state.SessionQuota{Sessions: old.Sessions})
		}
	}
	return unadmitted == 0
}

// unadmitted returns how many of total_sessions no agent has admitted. It is negative if they admitted too many.
func (r *run) unadmitted(p *program.Population) int64 {
	n := p.TotalSessions - r.Sharing.Used[p.Name] - r.reportedLate(p.Name)
	for id := range r.Assignments {
		n -= r.progress[id].Statuses[p.Name].Admitted
	}
	return n
}

// replaceMissedArrivals allows extra arrivals in place of those that were dropped or fell in a gap, and reports
// whether the quotas are final. moving says that shards are being transferred.
func (r *run) replaceMissedArrivals(
	p *program.Population, ids []string, next map[string]state.Assignment, moving bool,
) (settled bool) {
	// Every agent has the same quota, except for one that has just joined, which has none.
	var want state.SessionQuota
	for _, id := range ids {
		if quota, granted := next[id].Quotas[p.Name]; granted {
			want = state.SessionQuota{Sessions: quota.Sessions, From: quota.From}
		}
	}
	settled = !moving
	allCountArrivals := true // an agent of an older release does not count its arrivals
	for _, id := range ids {
		quota, total := next[id].Quotas[p.Name], r.progress[id].Statuses[p.Name].Arrivals.Total
		sameRevision := total == 0 || total == p.TotalSessions
		settled = settled && sameRevision && quota.Sessions == want.Sessions && quota.From == want.From
		allCountArrivals = allCountArrivals && total > 0
	}
	switch {
	case len(r.Gaps) == 0 && allCountArrivals && settled && r.allIdle(p, ids):
		// This also makes up for arrivals that were neither started nor dropped while their shards moved.
		want.Sessions += max(r.unadmitted(p), 0)
	case len(r.Gaps) == 0 || !allCountArrivals:
		want.Sessions = max(want.Sessions, r.totals.Metrics.Sessions(p.Name).Dropped)
	case settled:
		want = r.coverGaps(p, want)
	}
	for _, id := range ids {
		if quota := next[id].Quotas[p.Name]; quota.Sessions != want.Sessions || quota.From != want.From {
			settled = false
			setQuota(next, id, p.Name, want)
		}
	}
	return settled
}

// coverGaps adjusts an open population's quota of extra arrivals, so that total_sessions is reached despite gaps. The
// extra arrivals may fall in a gap too, so it can take several rounds.
func (r *run) coverGaps(p *program.Population, quota state.SessionQuota) state.SessionQuota {
	var remaining, due int64
	for _, id := range r.activeAgents() {
		count := r.progress[id].Statuses[p.Name].Arrivals
		remaining, due = remaining+count.Left, max(due, count.Due)
	}
	missing, end := r.unadmitted(p)-remaining, p.TotalSessions+quota.Sessions
	switch {
	case missing <= 0:
		quota.Sessions -= min(-missing, remaining)
	case due <= end:
		quota.Sessions += missing
	case remaining == 0:
		// The population has paused. It resumes with the arrivals that are due from now on.
		quota.From, quota.Sessions = due, due-p.TotalSessions+missing
	}
	return quota
}

// countLostClaims counts as used the sessions that a lost agent's last sample claimed (said it might start). That frees
// the rest of its quota. It leaves out the admitted sessions, which removeAgent adds.
func (r *run) countLostClaims(id string) {
	if !r.isActive(id) {
		return // it never took part, or its sessions are counted already
	}
	charged := map[string]int64{}
	for _, p := range r.quotaPopulations() {
		status := r.progress[id].Statuses[p.Name]
		charged[p.Name] = claimed(status)
		r.Sharing.Used = withEntry(r.Sharing.Used, p.Name, r.Sharing.Used[p.Name]+claimed(status)-status.Admitted)
	}
	if len(charged) > 0 {
		r.Sharing.Charged = withEntry(r.Sharing.Charged, id, charged)
	}
}

// claimed returns an agent's claim, or its admitted sessions if it makes no claim.
func claimed(s state.PopulationStatus) int64 { return cmp.Or(s.Claimed, s.Admitted) }

// reportedLate counts the sessions that lost agents have reported beyond what countLostClaims counted. An agent that
// was cut off from the store delivers its last samples when it reconnects.
func (r *run) reportedLate(population string) (n int64) {
	for id, charged := range r.Sharing.Charged {
		if _, assigned := r.Assignments[id]; !assigned {
			n += max(claimed(r.progress[id].Statuses[population])-charged[population], 0)
		}
	}
	return n
}
