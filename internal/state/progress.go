package state

import "time"

// Stage is how far one agent has come with a run.
type Stage uint8

// The stages of a run, in order. An update may take it back from StageSettled.
const (
	// StageRamping means that the load is on its way to what was asked for.
	StageRamping Stage = iota + 1
	// StageSettled means that it is there.
	StageSettled
	// StageDraining means that no more sessions will start.
	StageDraining
	// StageDone means that no client and no call is left.
	StageDone
)

// Progress is what an agent says of a run with each sample of its figures: at
// the end of each second, and at once when the stage or the revision moves on.
type Progress struct {
	Run   string `json:"run"`
	Agent string `json:"agent"`
	// Revision is the one that the agent is running.
	Revision int `json:"revision"`
	// Second is the second of the run's clock, from 0, that the figures fell in.
	Second      int64            `json:"second"`
	Elapsed     time.Duration    `json:"elapsed_ns"`
	Stage       Stage            `json:"stage"`
	Populations map[string]Level `json:"populations"`
	// Overdue is as of this sample; Probes are those that have ended since the last.
	Overdue []Overdue `json:"overdue,omitempty"`
	Probes  []Probe   `json:"probes,omitempty"`
	// Awaiting tells that some request of the load, other than a stream, is waiting for its answer.
	Awaiting bool `json:"awaiting,omitempty"`
	// Gaps are all that the agent has had in this run.
	Gaps []Gap `json:"gaps,omitempty"`

	// Assignment is the serial of the last that the agent has taken up, and Prepared its newest revision that is ready.
	Assignment int      `json:"hand,omitempty"`
	Prepared   int      `json:"prepared,omitempty"`
	Snapshot   Snapshot `json:"heading,omitzero"`
	// Statuses are by population.
	Statuses map[string]PopulationStatus `json:"stakes,omitempty"`
}

// IsRun is false for a run that the agent was never to start, and for the restoring of a pool.
func (p *Progress) IsRun() bool { return p.Revision > 0 || p.Assignment > 0 }

// MarkInterrupted keeps the last samples of a halted incarnation from saying that it has done
// its part, or that its populations have ended. That would end the run, or hide the gap.
func (p *Progress) MarkInterrupted() {
	if p.Stage >= StageDraining {
		p.Stage, p.Snapshot = StageRamping, Snapshot{}
	}
}
