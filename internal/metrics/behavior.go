package metrics

import (
	"errors"

	"github.com/simload/simload/internal/state"
)

// Behavior is the record of the passes through one behavior.
type Behavior struct {
	// Count is every pass that ended, the Failed ones too.
	Count, Failed int64
	// Duration runs from when a pass was due. Active leaves out thinking and waiting.
	Duration, Active Histogram
	edges            map[state.Edge]*int64
}

// BehaviorFigures describe the passes through a behavior.
type BehaviorFigures struct {
	Count    int64        `json:"count"`
	Failed   int64        `json:"failed"`
	Duration Distribution `json:"duration_ms"`
	Active   Distribution `json:"active_ms"`
}

func (b *Behavior) figures() BehaviorFigures {
	return BehaviorFigures{b.Count, b.Failed, b.Duration.Distribution(), b.Active.Distribution()}
}

func (b *Behavior) merge(other *Behavior) {
	b.Count += other.Count
	b.Failed += other.Failed
	b.Duration.Merge(&other.Duration)
	b.Active.Merge(&other.Active)
	for edge, n := range other.edges {
		if *n != 0 {
			*b.Edge(edge) += *n
		}
	}
}

func (b *Behavior) empty() bool {
	for _, n := range b.edges {
		if *n != 0 {
			return false
		}
	}
	return b.Count|b.Failed|b.Duration.count|b.Active.count == 0
}

func (b *Behavior) reset() {
	b.Count, b.Failed = 0, 0
	b.Duration.reset()
	b.Active.reset()
	for _, n := range b.edges {
		*n = 0
	}
}

type storedBehavior struct {
	Count    int64            `cbor:"1,keyasint,omitempty"`
	Failed   int64            `cbor:"2,keyasint,omitempty"`
	Duration *storedHistogram `cbor:"3,keyasint,omitempty"`
	Active   *storedHistogram `cbor:"4,keyasint,omitempty"`
	Edges    []storedEdge     `cbor:"5,keyasint,omitempty"`
}

func (b *Behavior) stored() storedBehavior {
	return storedBehavior{b.Count, b.Failed, b.Duration.stored(), b.Active.stored(), b.storedEdges()}
}

func (b *Behavior) load(stored storedBehavior) error {
	*b = Behavior{Count: stored.Count, Failed: stored.Failed}
	for _, e := range stored.Edges {
		*b.Edge(state.Edge{From: e.From, To: e.To, Kind: e.Kind, Branch: e.Branch}) = e.Count
	}
	return errors.Join(b.Duration.load(stored.Duration), b.Active.load(stored.Active))
}
