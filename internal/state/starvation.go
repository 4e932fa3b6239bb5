package state

import "slices"

// QueueWaits says, for one agent's part of a run, which clients can only go on once a queue has a value. It is used to
// find a run that would otherwise wait for ever.
type QueueWaits struct {
	// Filling names the queues that a client may yet put to without first getting a value that it is waiting for.
	Filling []string `json:"filling,omitempty"`
	// Blocked has the populations whose clients are all waiting for values.
	Blocked []BlockedPopulation `json:"blocked,omitempty"`
	// Busy is set if a population that the run's end depends on can get to its own end without a value.
	Busy bool `json:"busy,omitempty"`
}

// BlockedPopulation is a population whose clients on one agent are all waiting for values.
type BlockedPopulation struct {
	Name string `json:"name"`
	// Awaits has an entry for each kind of wait: the queues that must all get a value for it to end.
	Awaits [][]string `json:"awaits"`
	// Puts names the queues that its clients may put to once they go on.
	Puts []string `json:"puts,omitempty"`
	// DecidesEnd is set if the run cannot end before the population has.
	DecidesEnd bool `json:"decides_end,omitempty"`
}

// CanGoOn reports whether one of the population's waits can end, given the queues that may get a value.
func (p *BlockedPopulation) CanGoOn(fillable map[string]bool) bool {
	return slices.ContainsFunc(p.Awaits, func(queues []string) bool {
		return !slices.ContainsFunc(queues, func(name string) bool { return !fillable[name] })
	})
}

// FillableQueues returns the queues that may still get a value, given the reports of all agents on all runs.
func FillableQueues(reports []QueueWaits) map[string]bool {
	fillable := map[string]bool{}
	add := func(names []string) {
		for _, name := range names {
			fillable[name] = true
		}
	}
	for before := -1; len(fillable) > before; {
		before = len(fillable)
		for _, report := range reports {
			add(report.Filling)
			for _, p := range report.Blocked {
				if p.CanGoOn(fillable) {
					add(p.Puts)
				}
			}
		}
	}
	return fillable
}

// Starved returns a population that keeps a run from ending, if nothing in the run can bring it to an end. reports are
// those of the run's agents. It also returns the queues that the population waits for in vain.
func Starved(reports []QueueWaits, fillable map[string]bool) (population string, queues []string) {
	for _, report := range reports {
		if report.Busy {
			return "", nil
		}
		for _, p := range report.Blocked {
			switch {
			case !p.DecidesEnd:
			case p.CanGoOn(fillable):
				return "", nil
			case population == "":
				population = p.Name
				queues = slices.DeleteFunc(slices.Concat(p.Awaits...), func(name string) bool { return fillable[name] })
			}
		}
	}
	slices.Sort(queues)
	return population, slices.Compact(queues)
}
