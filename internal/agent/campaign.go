package agent

import (
	"context"
	"errors"
	"time"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/state"
)

const (
	// campaignPause follows a campaign or a term that came to nothing.
	campaignPause = 250 * time.Millisecond
	// deference is the head start that an agent gives the others if it cannot compile what is applied.
	deference = time.Second
)

// candidate follows the lease, and leads whenever it wins it.
type candidate struct {
	*agent
	member   *member
	state    *state.Records
	updates  <-chan state.Update
	election coordinator.Election
	// due is since when the lease has been there for the taking.
	due time.Time
	// seated is called when a leader's duties are listening, and before they act.
	seated func(*leader) error
}

// newCandidate comes before the member, whose first heartbeat needs the workspace's timeout.
func (a *agent) newCandidate(ctx context.Context) (c *candidate, err error) {
	c = &candidate{agent: a, seated: func(*leader) error { return nil }}
	if c.state, c.updates, err = a.store.WatchWithoutHeartbeats(ctx); err != nil {
		return nil, err
	}
	storeNow, err := a.store.Now(ctx)
	if err != nil {
		return nil, err
	}
	a.since = time.Now()
	c.election.ObserveInitialLease(a.since, storeNow, c.state.Lease)
	a.heartbeatTimeout.Store(int64(c.state.Workspace.Timeout(a.store.Shared())))
	c.member = a.newMember()
	return c, nil
}

// run returns once ctx has ended and any term is resigned.
func (c *candidate) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	// over is nil unless a campaign or a term is under way.
	var over chan error
	defer func() {
		if cancel(); over != nil {
			<-over
		}
	}()
	for err == nil {
		if over == nil && c.stands(time.Now()) {
			done, lease := make(chan error, 1), c.election.Lease()
			over = done
			go func() { done <- c.lead(ctx, lease) }()
		}
		var recheck <-chan time.Time
		if over == nil && !c.due.IsZero() {
			recheck = time.After(campaignPause)
		}
		select {
		case <-ctx.Done():
			return nil
		case u := <-c.updates:
			err = c.hear(u)
		case <-recheck:
		case ended := <-over:
			over, err = nil, c.stepDown(ctx, ended)
		}
	}
	return err
}

func (c *candidate) hear(u state.Update) error {
	c.election.ObserveLease(time.Now(), u.Lease)
	c.election.SetCaughtUp(u.Current)
	if u.Workspace != nil {
		timeout := int64(u.Workspace.Timeout(c.store.Shared()))
		if c.heartbeatTimeout.Swap(timeout) != timeout {
			notify(c.member.pulse.changed)
		}
	}
	return c.state.Apply(u)
}

// stands reports whether to campaign now. The embedded agent holds the data
// folder, which proves that whoever had the lease is dead.
func (c *candidate) stands(now time.Time) bool {
	if !c.store.Shared() {
		return true
	}
	if !c.election.ShouldCampaign() {
		c.due = time.Time{}
		return false
	}
	if c.due.IsZero() {
		c.due = now
	}
	self, from := c.member.pulse.standing(), c.due
	if !membership.Reads(self.Unreadable, configsInUse(c.state)) {
		from = from.Add(deference)
	}
	return self.Refused == "" && !now.Before(from) && !c.member.pulse.ended()
}

// stepDown returns the cause of a term's end if the agent must end with it.
func (c *candidate) stepDown(ctx context.Context, cause error) error {
	if !c.store.Shared() || ctx.Err() != nil {
		return cause
	}
	if c.due = time.Now().Add(campaignPause); !errors.Is(cause, errOutrun) {
		c.log.Printf("agent %s does not coordinate: %v", c.id, cause)
	}
	return nil
}

// configsInUse lists the digests of the sources that a leader has to compile.
func configsInUse(state *state.Records) (configs []string) {
	w := state.Workspace
	for i := range w.Specs {
		if o := &w.Specs[i]; !state.Run(o).Phase.Ended() {
			configs = append(configs, o.Config)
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
