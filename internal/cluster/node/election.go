package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/state"
)

const (
	// campaignPause is the wait after a lost campaign or the end of a term.
	campaignPause = 250 * time.Millisecond
	// peerHeadStart is how long an agent delays its campaign if it cannot compile the applied sources.
	peerHeadStart = time.Second
)

var errLeaseExpired = errors.New("its lease was not renewed in time")

// election follows the leader lease, and campaigns for it when it is free. A compare-and-set picks the winner.
type election struct {
	inc   *incarnation
	lease coordinator.Election
	// freeSince is when the lease became free to take, or zero.
	freeSince time.Time
	timer     *timer

	campaigning, resigning bool
	// term is nil unless the agent leads.
	term *term
}

func (e *election) init(inc *incarnation, storeNow time.Time) {
	e.inc, e.timer = inc, inc.newTimer(e.campaignIfDue)
	e.lease.ObserveInitialLease(inc.now(), storeNow, inc.records.Lease)
}

func (e *election) onUpdate(u state.Update) {
	e.lease.ObserveLease(e.inc.now(), u.Lease)
	e.lease.SetCaughtUp(u.Current)
	e.campaignIfDue()
}

func (e *election) campaignIfDue() {
	inc := e.inc
	if inc.ended() || e.campaigning || e.resigning || e.term != nil {
		return
	}
	if !inc.sharedStore() {
		e.campaign() // the embedded agent has locked the data folder, so the last leader is dead
		return
	}
	if !e.lease.ShouldCampaign() {
		e.freeSince = time.Time{}
		return
	}
	if e.freeSince.IsZero() {
		e.freeSince = inc.now()
	}
	self, due := &inc.heartbeat.record, e.freeSince
	if !canCompile(self, configsInUse(inc.records)) {
		due = due.Add(peerHeadStart)
	}
	if self.Refused != "" || inc.now().Before(due) || inc.heartbeat.right.ended {
		e.timer.set(campaignPause)
		return
	}
	e.campaign()
}

func (e *election) campaign() {
	inc := e.inc
	began, timeout, previous := inc.now(), inc.timeout(), e.lease.Lease()
	e.campaigning = true
	request(inc.scope, read("campaign", func(ctx context.Context, io IO) (Term, error) {
		return io.Campaign(ctx, inc.id, timeout, previous)
	}), func(writer Term, err error) {
		e.campaigning = false
		switch {
		case err == nil:
			e.term = newTerm(inc, writer, previous, began.Add(timeout))
			e.term.start()
		case errors.Is(err, state.ErrNotLeader) && inc.sharedStore():
			e.pause()
		default:
			e.fail(fmt.Errorf("campaigning: %w", err))
		}
	})
}

// fail gives up a term or a campaign. The embedded agent has no successor, and ends with it.
func (e *election) fail(cause error) {
	if !e.inc.sharedStore() {
		e.inc.stop(cause)
		return
	}
	e.inc.logf("agent %s does not coordinate: %v", e.inc.id, cause)
	e.stepDown()
	e.pause()
}

func (e *election) pause() {
	e.freeSince = e.inc.now().Add(campaignPause)
	e.timer.set(campaignPause)
}

// stepDown ends the term, if there is one. Once its last notices are sent, it resigns the lease, so that a successor
// need not wait for the lease to expire. A failure to resign only causes that wait.
func (e *election) stepDown() {
	t := e.term
	if t == nil {
		return
	}
	t.end()
	e.term, e.resigning = nil, true
	done := func(none, error) {
		e.resigning = false
		e.pause()
		e.inc.finishStopping()
	}
	t.notices.finish(func() {
		if t.sharedStore() {
			request(t.node.processScope, t.leaseOp("resign", Term.Resign).withTimeout(maxWriteWait), done)
		} else {
			done(none{}, nil)
		}
	})
}

// canCompile reports whether an agent's heartbeat lists none of these digests as sources that it cannot compile.
func canCompile(a *state.Agent, configs []string) bool {
	return !slices.ContainsFunc(configs, func(config string) bool { return slices.Contains(a.Unreadable, config) })
}

// configsInUse lists the digests of the sources that a leader has to compile.
func configsInUse(records *state.Records) (configs []string) {
	w := records.Workspace
	for _, spec := range w.Specs {
		if !records.Run(&spec).Phase.Ended() {
			configs = append(configs, spec.Config)
		}
	}
	for _, p := range w.Pools {
		if !p.Closed() {
			configs = append(configs, p.Config)
		}
	}
	for _, d := range w.Dependencies {
		configs = append(configs, d.Config)
	}
	for _, s := range w.Schedules {
		configs = append(configs, s.Spec.Config)
	}
	return configs
}
