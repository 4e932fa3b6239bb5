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

// Add records what a population's clients, or one of their background blocks, may put to. They are blocked if they
// await something.
func (w *QueueWaits) Add(p BlockedPopulation) {
	if p.Awaits == nil {
		w.Filling = append(w.Filling, p.Puts...)
	} else {
		w.Blocked = append(w.Blocked, p)
	}
}

// Awaits has an entry for each kind of wait: the queues that must all get a value for it to end.
type Awaits [][]string

// With adds a copy of a wait's queues, unless it has the same ones.
func (a Awaits) With(queues []string) Awaits {
	if slices.ContainsFunc(a, func(known []string) bool { return slices.Equal(known, queues) }) {
		return a
	}
	return append(a, slices.Clone(queues))
}

// BlockedPopulation is a population whose clients on one agent are all waiting for values, in their sessions or in one
// of their background blocks.
type BlockedPopulation struct {
	Name   string `json:"name"`
	Awaits Awaits `json:"awaits"`
	// Puts names the queues that its clients may put to once they go on.
	Puts []string `json:"puts,omitempty"`
	// DecidesEnd is set if the run cannot end before the population has.
	DecidesEnd bool `json:"decides_end,omitempty"`
}

// CanEnd reports whether one of the waits can end, given the queues that may get a value.
func (a Awaits) CanEnd(fillable map[string]bool) bool {
	return slices.ContainsFunc(a, func(queues []string) bool {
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
				if p.Awaits.CanEnd(fillable) {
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
			case p.Awaits.CanEnd(fillable):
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
