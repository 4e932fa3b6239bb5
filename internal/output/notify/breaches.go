package notify

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// quietFor is how long, on the run's clock, a guardrail's notice stands for its further breaches.
const quietFor = 5 * time.Minute

// BreachFilter keeps a guardrail that flaps from paging people each time. It follows one run, by guardrail.
type BreachFilter map[string]*history

type history struct {
	// seen is when the latest breach began.
	seen   time.Duration
	told   state.Breach
	untold int
}

// Notices returns the notices that are due for the breaches that it has not seen.
func (all BreachFilter) Notices(r *state.Run) (due []Notice) {
	for _, b := range r.Breaches {
		switch h := all[b.Guardrail]; {
		case h != nil && b.At <= h.seen:
		case h != nil && b.At-h.told.At < quietFor && b.OnBreach == h.told.OnBreach:
			h.seen, h.untold = b.At, h.untold+1
		default:
			untold := 0
			if h != nil {
				untold = h.untold
			}
			all[b.Guardrail], due = &history{seen: b.At, told: b}, append(due, breachOf(r, b, untold))
		}
	}
	return due
}
