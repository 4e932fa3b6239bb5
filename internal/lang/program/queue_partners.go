package program

import "slices"

// Partners returns the other simulations that share a queue with sim, directly or through one another, in the order of
// p.Simulations.
func (p *Program) Partners(sim *Simulation) []*Simulation {
	if len(sim.Queues) == 0 {
		return nil
	}
	users := map[string][]*Simulation{}
	for _, other := range p.Simulations {
		for _, q := range other.Queues {
			users[q.Name] = append(users[q.Name], other)
		}
	}
	reached := map[*Simulation]bool{}
	for next := []*Simulation{sim}; len(next) > 0; next = next[1:] {
		reached[next[0]] = true
		for _, q := range next[0].Queues {
			next = append(next, users[q.Name]...)
			delete(users, q.Name)
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Simulations), func(other *Simulation) bool {
		return other == sim || !reached[other]
	})
}
