package state

import (
	"cmp"
	"time"
)

const (
	// EmbeddedTimeout is the default of heartbeat_timeout with the embedded store.
	EmbeddedTimeout = 3 * time.Second
	// SharedTimeout is its default in a cluster, and outlasts an election among NATS servers.
	SharedTimeout = 15 * time.Second

	// ExpiryMargin is how long after an agent must have stopped sending its
	// shards and items move.
	ExpiryMargin = 2 * time.Second

	// MaxSkew is how far a clock may be from the store's, which keeps any two agents within twice that.
	MaxSkew = 125 * time.Millisecond

	// LostAfter is how long a new run or schedule waits for an agent that can take it.
	LostAfter = 30 * time.Second
)

// Agent is an agent's heartbeat. On a shared store an id is one incarnation of
// a process: once it has lapsed it is never used again.
type Agent struct {
	ID   string `json:"id"`
	PID  int    `json:"pid"`
	Host string `json:"host,omitempty"`
	// Platform is GOOS/GOARCH.
	Platform string `json:"platform,omitempty"`
	// Timeout is how long this heartbeat lets the agent send.
	Timeout time.Duration `json:"timeout_ns"`
	// Since is when the incarnation began, and SendUntil how far its right to send reached when it
	// wrote this record. Both are on its own clock, so a write that was delayed does not move them.
	Since     time.Time `json:"since,omitzero"`
	SendUntil time.Time `json:"send_until,omitzero"`
	// Leaving asks for its shards to be handed over.
	Leaving bool `json:"leaving,omitempty"`
	// Gone is its last word: it sends nothing more, so its shards and items may move at once.
	Gone bool `json:"gone,omitempty"`
	// Refused says why it takes no shards of any run.
	Refused string `json:"refused,omitempty"`

	Clients int `json:"clients"`
	Cores   int `json:"cores,omitempty"`
	// Descriptors is its limit on open files; 0 is unknown.
	Descriptors int `json:"descriptors,omitempty"`
	// CPU is the share of its cores that it uses, its providers included.
	CPU float64 `json:"cpu"`
	// LagMillis is the p99 of the last second.
	LagMillis *float64 `json:"lag_ms,omitempty"`

	// Ready lists the runs that the agent could start now.
	Ready []string `json:"ready,omitempty"`
	// CannotRun says, by run, why this agent cannot run a plan that another might.
	CannotRun map[string]string `json:"unable,omitempty"`
	// Unreadable holds the digests of the latest sources that it could not compile,
	// and whose runs it would rather not coordinate.
	Unreadable []string `json:"unreadable,omitempty"`
	// Failures say, by run or by pool, why its latest revision fails.
	Failures map[string]string `json:"failures,omitempty"`
	API      API               `json:"api,omitzero"`
	Export   Export            `json:"export,omitzero"`
	Proxies  Proxies           `json:"proxies,omitzero"`

	// Seen is the store's clock at the write, filled in by the store.
	Seen time.Time `json:"-"`
}

// Expired reports whether the agent can send nothing more, once it is known
// that nothing has followed this heartbeat for a time.
func (a *Agent) Expired(silence time.Duration) bool {
	return a.Gone || silence >= a.Timeout+ExpiryMargin
}

// Export is how an agent stands with the workspace's export block.
type Export struct {
	// Address is the block's address, as the agent last heard it.
	Address string `json:"asked"`
	// URL is where it serves its metrics, or else Problem says why it does not.
	URL     string `json:"url,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// API is where an agent serves HTTP.
type API struct {
	URL string `json:"url"`
	// TokenFile is empty if the token came from the agent's environment.
	TokenFile string `json:"token_file,omitempty"`
	// Link opens the dashboard, with the token that can only watch and halt. It is empty until the first apply.
	Link string `json:"link,omitempty"`
}

// LeaderLease names the agent that coordinates a workspace. It changes only by
// compare-and-set.
type LeaderLease struct {
	Agent string `json:"agent"`
	// Epoch counts the terms, from 1.
	Epoch int64 `json:"epoch"`
	// Timeout is how long the holder may act after it has written the lease.
	Timeout time.Duration `json:"timeout_ns"`
	// Resigned lets another take over at once.
	Resigned bool `json:"resigned,omitempty"`
	// PreviousLeader is the agent of the last term that took over the runs and schedules, until this term has done so.
	// A term may end before that, and the next one must still find out whether that agent had a successor in time.
	PreviousLeader string `json:"former,omitempty"`
	// Seen is the store's clock at the write, filled in by the store.
	Seen time.Time `json:"-"`
}

// LastLeader is the agent of the latest term that is known to have taken over the runs and schedules.
func (l *LeaderLease) LastLeader() string { return cmp.Or(l.PreviousLeader, l.Agent) }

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
