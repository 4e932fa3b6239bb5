package state

import (
	"cmp"
	"time"
)

const (
	// EmbeddedTimeout is the default heartbeat_timeout with the embedded store.
	EmbeddedTimeout = 3 * time.Second
	// SharedTimeout is the default with a shared store. It is longer than a leader election among NATS servers.
	SharedTimeout = 15 * time.Second

	// ExpiryMargin is the extra wait, after an agent's heartbeat has timed out, before its shards and items move.
	ExpiryMargin = 2 * time.Second

	// MaxSkew is how far an agent's clock may differ from the store's. Any two agents are then within twice that.
	MaxSkew = 125 * time.Millisecond

	// LostAfter is how long a new run or schedule waits for an agent that can take it.
	LostAfter = 30 * time.Second
)

// Agent is an agent's heartbeat record. On a shared store, a process whose heartbeat has expired continues under a new
// ID. JSON keys that differ from their fields, in this file, keep the spelling of stored format 1.
type Agent struct {
	ID       string `json:"id"`
	PID      int    `json:"pid"`
	Host     string `json:"host,omitempty"`
	Platform string `json:"platform,omitempty"` // GOOS/GOARCH
	// Timeout is how long after this heartbeat the agent may keep sending.
	Timeout time.Duration `json:"timeout_ns"`
	// Since is when the incarnation began, and SendUntil is its send deadline as of this heartbeat. Both are on the
	// agent's clock, so a delayed write does not move them.
	Since     time.Time `json:"since,omitzero"`
	SendUntil time.Time `json:"send_until,omitzero"`
	// Leaving asks the coordinator to move the agent's shards to other agents.
	Leaving bool `json:"leaving,omitempty"`
	// Gone marks the final heartbeat. The agent has stopped sending, so its shards and items may move at once.
	Gone bool `json:"gone,omitempty"`
	// Refused is the reason why the agent accepts no shards of any run.
	Refused string `json:"refused,omitempty"`

	Clients int `json:"clients"`
	// Cores is the most workers that the agent runs. Shards are assigned in proportion to it.
	Cores int `json:"cores,omitempty"`
	// Descriptors is the limit on open files, or 0 if it is unknown.
	Descriptors int `json:"descriptors,omitempty"`
	// CPU is the fraction of its cores that the agent and its providers use.
	CPU float64 `json:"cpu"`
	// LagMillis is the p99 of how late the agent started actions in the last second.
	LagMillis *float64 `json:"lag_ms,omitempty"`

	// Ready lists the runs that the agent could start now.
	Ready []string `json:"ready,omitempty"`
	// CannotRun says, by run id, why this agent cannot take part in a run, although other agents may be able to.
	CannotRun map[string]string `json:"unable,omitempty"`
	// Unreadable has the digests of recent sources that the agent cannot compile. It avoids leading while they are in use.
	Unreadable []string `json:"unreadable,omitempty"`
	// Failures say, by run id or PoolAddress, why the latest revision fails on this agent.
	Failures   map[string]string `json:"failures,omitempty"`
	API        API               `json:"api,omitzero"`
	Prometheus PrometheusStatus  `json:"export,omitzero"`
	Proxies    Proxies           `json:"proxies,omitzero"`
	// Queues are by name, on a shared store.
	Queues map[string]QueueHoldings `json:"queues,omitempty"`

	// Seen is the store's clock at the write, filled in by the store.
	Seen time.Time `json:"-"`
}

// Expired reports whether the agent has certainly stopped sending, given the time without a further heartbeat.
func (a *Agent) Expired(silence time.Duration) bool {
	return a.Gone || silence >= a.Timeout+ExpiryMargin
}

// PrometheusStatus says whether an agent serves its metrics at the address in the configuration's export block.
type PrometheusStatus struct {
	// Address is the host:port that the agent was last asked to listen on.
	Address string `json:"asked"`
	// URL is where the agent serves its metrics. If it cannot, Problem says why.
	URL     string `json:"url,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// API is where an agent serves HTTP.
type API struct {
	URL string `json:"url"`
	// TokenFile is empty if the token came from the agent's environment.
	TokenFile string `json:"token_file,omitempty"`
	// Link is the dashboard's URL, with the token that can only watch and halt. It is empty until the first apply.
	Link string `json:"link,omitempty"`
}

// LeaderLease is the lock that makes one agent the workspace's coordinator. It changes only by compare-and-set.
type LeaderLease struct {
	Agent string `json:"agent"`
	// Epoch numbers the leader terms, from 1.
	Epoch int64 `json:"epoch"`
	// Timeout is how long the holder may act after it has written the lease.
	Timeout time.Duration `json:"timeout_ns"`
	// Resigned lets another agent take over without waiting for Timeout.
	Resigned bool `json:"resigned,omitempty"`
	// PreviousLeader is the last leader that completed a takeover, which ends the runs whose send deadlines have lapsed.
	// It is cleared when this term completes its own. If the term ends first, the next leader must still check that agent.
	PreviousLeader string `json:"former,omitempty"`
	// Seen is the store's clock at the write, filled in by the store.
	Seen time.Time `json:"-"`
}

// LastLeader returns the last agent that is known to have completed a takeover of the runs and schedules.
func (l *LeaderLease) LastLeader() string { return cmp.Or(l.PreviousLeader, l.Agent) }

// Stage is how far one agent has come with a run.
type Stage uint8

// The stages of a run, in order. An update may move a run from StageSettled back to StageRamping.
const (
	// StageRamping means that the load has not yet reached the requested level.
	StageRamping Stage = iota + 1
	// StageSettled means that the load is at the requested level.
	StageSettled
	// StageDraining means that no more sessions will start.
	StageDraining
	// StageDone means that no client and no call is left.
	StageDone
)

// Progress is an agent's status for one run. It accompanies each metrics sample: at the end of each second, and as soon
// as the stage or the revision changes.
type Progress struct {
	Run   string `json:"run"`
	Agent string `json:"agent"`
	// Revision is the RunSpec revision that the agent is running.
	Revision int `json:"revision"`
	// Second is the second on the run's clock, from 0, that the sample covers.
	Second      int64            `json:"second"`
	Elapsed     time.Duration    `json:"elapsed_ns"`
	Stage       Stage            `json:"stage"`
	Populations map[string]Level `json:"populations"`
	// Overdue counts the attempts that are unanswered after a guardrail's window. Probes finished since the last sample.
	Overdue []Overdue `json:"overdue,omitempty"`
	Probes  []Probe   `json:"probes,omitempty"`
	// Awaiting is set if some request of the load, other than a stream, is waiting for its response.
	Awaiting bool `json:"awaiting,omitempty"`
	// QueueWaits is set only by a run that uses a queue.
	QueueWaits QueueWaits `json:"queue_waits,omitzero"`
	// Gaps lists all of the agent's gaps in this run.
	Gaps []Gap `json:"gaps,omitempty"`
	// Export has what the agent's OTLP export has dropped of this run since the previous sample.
	Export ExportStatus `json:"export,omitzero"`

	// Assignment is the serial of the last assignment applied. Prepared is the newest revision that is ready to run.
	Assignment int                         `json:"hand,omitempty"`
	Prepared   int                         `json:"prepared,omitempty"`
	Snapshot   Snapshot                    `json:"heading,omitzero"`
	Statuses   map[string]PopulationStatus `json:"stakes,omitempty"` // by population
}

// IsRun reports whether the sample belongs to a started run. It is false for the samples of a pool's checks and fixes.
func (p *Progress) IsRun() bool { return p.Revision > 0 || p.Assignment > 0 }

// MarkInterrupted edits a halted incarnation's last samples so that they report neither its share of the run nor any
// population as finished. Otherwise the coordinator would end the run, or miss the gap.
func (p *Progress) MarkInterrupted() {
	if p.Stage >= StageDraining {
		p.Stage, p.Snapshot = StageRamping, Snapshot{}
	}
}
