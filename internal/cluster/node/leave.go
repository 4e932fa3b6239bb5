package node

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// departure takes an agent out of a cluster after a signal. It hands its shards over, and drains the runs that no other
// agent can carry on.
type departure struct {
	inc *incarnation
	// records includes the heartbeats.
	records *state.Records
	// busy is set while it changes the workspace.
	busy bool
}

func (inc *incarnation) leave() {
	inc.logf("agent %s %s, and is leaving; a second signal stops its load at once", inc.id, inc.node.leaveReason)
	inc.heartbeat.record.Leaving = true
	inc.heartbeat.sendSoon()
	d := &departure{inc: inc}
	inc.watch(true, func(records *state.Records, err error) {
		d.records = records
		d.advance(err)
	}, func(u state.Update) { d.advance(d.records.Apply(u)) })
}

func (d *departure) advance(err error) {
	inc := d.inc
	if err != nil {
		inc.stop(err)
		return
	}
	// Until the store has a heartbeat that says that it is leaving, the agent may still be assigned shards.
	self := d.records.Agents[inc.id]
	if d.busy || self == nil || !self.Leaving {
		return
	}
	peers := peersOf(self, d.records.Agents)
	isLast := len(peers) == 0 && self.Refused == ""
	ended, holdsShards := endedRuns(d.records), false
	// stranded holds the runs in which the agent has shards that no peer can take.
	stranded := map[string]bool{}
	for id := range ended {
		if run := d.records.Runs[id]; run != nil && run.HasAssignment(inc.id) {
			holdsShards = true
			stranded[id] = !slices.ContainsFunc(peers, func(a *state.Agent) bool { return a.CannotRun[id] == "" })
		}
	}
	mustDrain := func(spec state.RunSpec) bool {
		return spec.Stop == nil && (isLast && !ended[spec.Run] || stranded[spec.Run])
	}
	switch w := d.records.Workspace; {
	case slices.ContainsFunc(w.Specs, mustDrain) || isLast && len(w.Schedules) > 0:
		d.drain(mustDrain, isLast)
	case isLast && runsAndPoolsIdle(d.records), !isLast && !holdsShards:
		inc.stop(errGracefulStop)
	}
}

func (d *departure) drain(mustDrain func(state.RunSpec) bool, isLast bool) {
	stop := state.Stop{Reason: "its last agent " + d.inc.node.leaveReason, Early: true}
	old := d.records.Workspace
	d.busy = true
	d.inc.changeWorkspace("drain stranded runs", func(w *state.Workspace) bool {
		if isLast {
			w.LoseSchedules()
		}
		for i, spec := range w.Specs {
			if mustDrain(spec) {
				w.Specs[i].RequestStop(stop)
			}
		}
		return true
	}, func(w *state.Workspace, err error) {
		d.busy = false
		if err != nil {
			d.inc.stop(err)
		} else if d.records.Workspace == old { // otherwise the watch has delivered a newer record
			d.records.Workspace = w
		}
	})
}

// peersOf returns the other agents that are alive, take load and are not leaving.
// The time of the agent's own last heartbeat serves as the store's clock.
func peersOf(self *state.Agent, agents map[string]*state.Agent) (peers []*state.Agent) {
	for id, a := range agents {
		if id != self.ID && !a.Leaving && a.Refused == "" && !a.Expired(self.Seen.Sub(a.Seen)) {
			peers = append(peers, a)
		}
	}
	return peers
}

// runsAndPoolsIdle reports whether every run has ended, and no pool has items that are leased or dirty.
func runsAndPoolsIdle(records *state.Records) bool {
	for _, p := range records.Pools {
		if p.Busy {
			return false
		}
	}
	return records.RunsEnded()
}
