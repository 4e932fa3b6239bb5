package metrics

import "github.com/simload/simload/internal/model"

// Sample is what one agent counted in a run since its sample before.
type Sample struct {
	model.Progress
	Tally *Tally
}
