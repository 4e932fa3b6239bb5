package state

import "time"

// SearchStep makes a run one step of a search: one population is held at a plain level.
type SearchStep struct {
	Population string `json:"population"`
	// Level is in clients, or in arrivals for each `per` of the population.
	Level float64       `json:"level"`
	Hold  time.Duration `json:"hold_ns"`
	// Judged is the part of the run that every threshold reads. With it, a run
	// can be judged where no provider is at hand to compile the simulation.
	Judged Window `json:"judged"`
}
