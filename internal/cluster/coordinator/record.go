package coordinator

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/simload/simload/internal/state"
)

const (
	// figuresEvery spaces the records of a shared store whose only news is figures.
	figuresEvery = 500 * time.Millisecond

	// saveAfter bounds how many samples a successor has to add up.
	saveAfter = 250
)

// lastWrite is what the store has of a run.
type lastWrite struct {
	at time.Time
	// encoded is the record without its figures.
	encoded []byte
	// unsaved counts the samples that the stored totals lack.
	unsaved int
}

// decisionFor returns the decision to store for a run, if one is due.
func (c *Coordinator) decisionFor(now time.Time, r *run) (Decision, bool) {
	if !r.changed {
		return Decision{}, false
	}
	w := &r.lastWrite
	if c.options.SharedStore {
		encoded := encodeWithoutFigures(*r.Run)
		if bytes.Equal(encoded, w.encoded) && now.Sub(w.at) < figuresEvery {
			return Decision{}, false
		}
		w.at, w.encoded = now, encoded
	}
	r.Epoch, r.Checkpoint = c.options.Epoch, r.checkpoint()
	r.Position, r.Guardrails = r.curvePosition(), r.guardrails.Statuses()
	d := r.decision()
	if d.Totals != nil || c.options.SharedStore && w.unsaved >= saveAfter {
		d.Totals, r.savedAt, w.unsaved = &r.totals, r.Elapsed, 0
	}
	return d, true
}

func encodeWithoutFigures(r state.Run) []byte {
	r.Elapsed, r.Live, r.Populations, r.Targets, r.FaultStats = 0, state.Live{}, nil, nil, nil
	r.Epoch, r.Checkpoint, r.Position, r.Guardrails = 0, state.Checkpoint{}, state.CurvePosition{}, nil
	text, _ := json.Marshal(r) // a record that cannot be encoded fails when it is stored
	return text
}

func (r *run) checkpoint() state.Checkpoint {
	checkpoint := state.Checkpoint{
		StartSequence: r.Checkpoint.StartSequence, Sequence: max(r.Checkpoint.Sequence, r.totals.Sequence),
		Held: r.held, Misses: r.guardrails.Misses(),
	}
	r.steerer.Save(&checkpoint)
	return checkpoint
}
