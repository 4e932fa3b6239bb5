package coordinator

import (
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// replaceMissedArrivals lets further arrivals take the place of those that were dropped or fell in a gap. It reports
// whether the agents' allowances are final. moving says that shards are on their way to another agent.
func (r *run) replaceMissedArrivals(p *program.Population, ids []string, next map[string]state.Assignment, moving bool) (settled bool) {
	// Every agent has the same allowance, except for a newcomer, which has none.
	var want state.SessionQuota
	for _, id := range ids {
		if quota, granted := next[id].Quotas[p.Name]; granted {
			want = state.SessionQuota{Sessions: quota.Sessions, From: quota.From}
		}
	}
	settled = !moving
	counting := true // an agent of an older release does not count its arrivals
	for _, id := range ids {
		quota, total := next[id].Quotas[p.Name], r.progress[id].Statuses[p.Name].Arrivals.Total
		sameRevision := total == 0 || total == p.TotalSessions
		settled = settled && sameRevision && quota.Sessions == want.Sessions && quota.From == want.From
		counting = counting && total > 0
	}
	switch {
	case len(r.Gaps) == 0 || !counting:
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

// coverGaps corrects the allowance that all agents have answered, by what they would miss total_sessions by.
// Some of the further arrivals may themselves have fallen in a gap, so it can take several rounds.
func (r *run) coverGaps(p *program.Population, quota state.SessionQuota) state.SessionQuota {
	var left, due int64
	for _, id := range r.activeAgents() {
		count := r.progress[id].Statuses[p.Name].Arrivals
		left, due = left+count.Left, max(due, count.Due)
	}
	missing, end := r.unadmitted(p)-left, p.TotalSessions+quota.Sessions
	switch {
	case missing <= 0:
		quota.Sessions -= min(-missing, left)
	case due <= end:
		quota.Sessions += missing
	case left == 0:
		// The population has paused. It goes on with the arrivals that are due from now on.
		quota.From, quota.Sessions = due, due-p.TotalSessions+missing
	}
	return quota
}
