package apply

import (
	"context"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/output/samples"
	"github.com/simload/simload/internal/state"
)

// addSamples reads the samples of a run that went wrong. An error only leaves them out, since the result stands
// without them.
func (o *Outcome) addSamples(ctx context.Context, s *store.Store, run *state.Run, r report.Report) {
	if !samples.BelongUnder(r) {
		return
	}
	log, err := s.Exemplars(ctx, run.ID)
	if err != nil {
		return
	}
	if o.Samples == nil {
		o.Samples = map[string]samples.Listing{}
	}
	o.Samples[run.ID] = samples.OfRun(run, log, nil, samples.Filter{})
}
