package choice

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// This file has the choices that follow from a client's id. Multiples of an irrational number spread any range of ids
// evenly, and not only on average.

// PaceOffset returns where within a pace a client's sessions are due.
func PaceOffset(id int64, pace time.Duration) time.Duration {
	_, fraction := math.Modf(float64(id) * math.Phi)
	return time.Duration(fraction * float64(pace))
}

// Route returns the index of a client's route, unless it takes the default one.
func Route(sim *program.Simulation, id int64) (index int, found bool) {
	_, fraction := math.Modf(float64(id+1) * math.Sqrt2)
	for i, route := range sim.Routes {
		fraction -= route.Percent / 100
		if fraction < 0 {
			return i, true
		}
	}
	return 0, false
}
