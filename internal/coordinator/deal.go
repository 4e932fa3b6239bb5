package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/traffic"
)

// table is who a run can be dealt to.
type table struct {
	// able are the agents that are live, and neither leaving, refused nor unable to run it.
	able []string
	// ready reports whether an agent has prepared the run.
	ready func(id string) bool
	// expired are the agents that are certain to send nothing more.
	expired []string
}

func (r *run) deal(_ time.Time, t table) {
	if r.Phase != model.Starting {
		return
	}
	hands := map[string]model.Hand{}
	for id, share := range traffic.Deal(nil, t.able) {
		hands[id] = model.Hand{Shards: share.Words}
	}
	if !maps.Equal(hands, r.Hands) {
		r.Hands, r.changed = hands, true
	}
}

// dealt returns, in order, the agents whose samples are expected now.
func (r *run) dealt() []string { return slices.Sorted(maps.Keys(r.Hands)) }
