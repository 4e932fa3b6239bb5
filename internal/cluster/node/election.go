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
	// campaignPause follows a campaign that was lost, or a term that has ended.
	campaignPause = 250 * time.Millisecond
	// peersHeadStart is how long an agent lets the others go first if it cannot compile what is applied.
	peersHeadStart = time.Second
)

var errLeaseExpired = errors.New("its lease was not renewed in time")

// election follows the leader lease, and campaigns for it when it is free. The store's compare-and-set picks the
// winner.
type election struct {
	inc   *incarnation
	lease coordinator.Election
	// freeSince is since when the lease has been free to take, or zero.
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
	if !inc.shared() {
		e.campaign() // the embedded agent holds the data folder, which proves that the last leader is dead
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
		due = due.Add(peersHeadStart)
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
	request(inc.scope, read("campaign", func(ctx context.Context, h IO) (Term, error) {
		return h.Campaign(ctx, inc.id, timeout, previous)
	}), func(writer Term, err error) {
		e.campaigning = false
		switch {
		case err == nil:
			e.term = newTerm(inc, writer, previous, began.Add(timeout))
			e.term.start()
		case errors.Is(err, state.ErrNotLeader) && inc.shared():
			e.pause()
		default:
			e.fail(fmt.Errorf("campaigning: %w", err))
		}
	})
}

// fail gives up a term or a campaign. The embedded agent has no successor, and ends with it.
func (e *election) fail(cause error) {
	if !e.inc.shared() {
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

// stepDown ends the term, if there is one. Once its last notices are out, it resigns the lease to spare a successor
// the wait. If that fails, the lease runs out.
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
		if t.shared() {
			request(t.node.process, t.leaseOp("resign", Term.Resign).within(maxWriteWait), done)
		} else {
			done(none{}, nil)
		}
	})
}

// canCompile reports whether an agent is not known to fail on any of some sources.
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
