package forecast

import (
	"slices"

	"github.com/simload/simload/internal/lang/program"
)

// This file finds how populations depend on each other through queues, from the configuration alone.

// network says which takers the queue model can follow, and in which order.
type network struct {
	// clusters are those that can be followed. Each comes after the ones that put into its queues.
	clusters []*cluster
	// uses has an entry for each population that puts or takes.
	uses map[*program.Population]*queueUse
}

// cluster is some queues and their takers, such that no other population takes from one of the queues.
type cluster struct {
	queues []*program.Queue
	takers []*queueUse
}

// queueUse is what one population does with queues.
type queueUse struct {
	*program.Population
	// putting and taking are its actions that do so.
	putting, taking []*program.Action
	// beforeTake is the part of a session up to its first take.
	beforeTake execution
	// outline and outlineBeforeTake have a guess for each unknown chance. They show only which actions come where.
	outline, outlineBeforeTake execution
	// isModeled is set for a taker in one of network.clusters.
	isModeled bool
}

func newNetwork(members []*member) *network {
	n := &network{uses: map[*program.Population]*queueUse{}}
	var clusters []*cluster
	for _, m := range members {
		for _, q := range m.Simulation.Queues {
			if !slices.ContainsFunc(clusters, func(c *cluster) bool { return c.has(q.Queue) }) {
				clusters = append(clusters, &cluster{queues: []*program.Queue{q.Queue}})
			}
		}
		for _, p := range m.Simulation.Populations {
			if len(p.Queues) > 0 {
				n.uses[p] = newQueueUse(m.Simulation, p)
				clusters = withTaker(clusters, n.uses[p])
			}
		}
	}
	followed := slices.DeleteFunc(slices.Clone(clusters), func(c *cluster) bool {
		return slices.ContainsFunc(c.takers, (*queueUse).isIrregular) || slices.Contains(c.downstream(clusters), c)
	})
	reach := map[*cluster]int{}
	for _, c := range followed {
		reach[c] = len(c.downstream(clusters))
		for _, u := range c.takers {
			u.isModeled = true
		}
	}
	// A cluster reaches more than any that it puts into.
	slices.SortStableFunc(followed, func(a, b *cluster) int { return reach[b] - reach[a] })
	n.clusters = followed
	return n
}

func newQueueUse(sim *program.Simulation, p *program.Population) *queueUse {
	u := &queueUse{Population: p}
	session := func(stopsAtTake, guesses bool) execution {
		an := newAnalyzer(sim)
		an.stopsAtTake, an.guesses, an.draws = stopsAtTake, guesses, 1 // the times are not used
		return an.session(p)
	}
	u.beforeTake, u.outline, u.outlineBeforeTake = session(true, false), session(false, true), session(true, true)
	for _, a := range actionsIn(behaviorsOf(p)) {
		if len(a.AllPuts()) > 0 {
			u.putting = append(u.putting, a)
		}
		if len(a.TakeValues) > 0 {
			u.taking = append(u.taking, a)
		}
	}
	return u
}

// withTaker joins the clusters of the queues that a population takes from, and adds it to the result.
func withTaker(clusters []*cluster, u *queueUse) (rest []*cluster) {
	if !u.takes() {
		return clusters
	}
	joined := new(cluster)
	for _, c := range clusters {
		if slices.ContainsFunc(c.queues, u.takesFrom) {
			joined.queues, joined.takers = append(joined.queues, c.queues...), append(joined.takers, c.takers...)
		} else {
			rest = append(rest, c)
		}
	}
	joined.takers = append(joined.takers, u)
	return append(rest, joined)
}

func (c *cluster) has(q *program.Queue) bool { return slices.Contains(c.queues, q) }

// downstream returns the clusters whose puts depend on what c's takers get, directly or through others.
func (c *cluster) downstream(all []*cluster) (reached []*cluster) {
	for next := []*cluster{c}; len(next) > 0; next = next[1:] {
		for _, other := range all {
			if !slices.Contains(reached, other) && next[0].feeds(other) {
				reached, next = append(reached, other), append(next, other)
			}
		}
	}
	return reached
}

func (c *cluster) feeds(other *cluster) bool {
	isOthers := func(put program.Put) bool { return other.has(put.Queue) }
	for _, u := range c.takers {
		for _, a := range u.putting {
			if u.isHeldUp(a.Name) && slices.ContainsFunc(a.AllPuts(), isOthers) {
				return true
			}
		}
	}
	return false
}

// takes may be called on nil, which stands for a population without queues.
func (u *queueUse) takes() bool { return u != nil && len(u.taking) > 0 }

func (u *queueUse) takesFrom(q *program.Queue) bool {
	return slices.ContainsFunc(u.taking, func(a *program.Action) bool { return slices.Contains(a.TakeValues, q) })
}

// isHeldUp reports whether waiting for a value holds back an action of the session. Closed clients start no session
// while they wait, so for them that is every action.
func (u *queueUse) isHeldUp(action string) bool {
	all := u.outline.attempts[action].count
	if u.Model == program.Closed {
		return all != 0
	}
	return !(all <= u.outlineBeforeTake.attempts[action].count*(1+1e-6))
}

// isIrregular reports whether a taker does what the model lacks: it follows a target, or takes outside its sessions.
func (u *queueUse) isIrregular() bool {
	takes := func(a *program.Action) bool { return len(a.TakeValues) > 0 }
	return u.Target != nil || slices.ContainsFunc(actionsIn(withCalled(clientBehaviors(u.Client))), takes)
}

// actionsIn returns the actions of some behaviors, one for each name.
func actionsIn(behaviors []*program.Behavior) (actions []*program.Action) {
	seen := map[string]bool{}
	for _, b := range behaviors {
		for _, step := range b.Steps {
			for _, entry := range step.Do {
				for _, a := range entry.Actions {
					if !seen[a.Name] {
						seen[a.Name], actions = true, append(actions, a)
					}
				}
			}
		}
	}
	return actions
}
