package node

import (
	"context"
	"errors"
	"time"

	"github.com/simload/simload/internal/state"
)

const (
	// FirstCommandWait is how long a new embedded agent waits for the command that started it.
	FirstCommandWait = 10 * time.Second
	// The embedded agent checks every idleInterval while it is idle, and every folderInterval while it has work.
	idleInterval   = 20 * time.Millisecond
	folderInterval = 200 * time.Millisecond
	// dashboardGrace is how long an idle agent stays, so that an open dashboard can show how the runs ended.
	dashboardGrace = 3 * time.Second
)

// idleCheck ends the embedded agent when it is not needed, or when its data folder is gone.
type idleCheck struct {
	term      *term
	timer     *timer
	startedAt time.Time
	// idleSince is zero while the agent has work.
	idleSince time.Time
	checking  bool
}

func newIdleCheck(t *term) *idleCheck {
	c := &idleCheck{term: t, startedAt: t.now()}
	c.timer = t.newTimer(c.check)
	c.timer.set(idleInterval)
	return c
}

// mayExit reports whether the agent has no work left. After a signal, serving leases to other tools is not work.
func mayExit(records *state.Records, signalled bool) bool {
	if signalled {
		return runsAndPoolsIdle(records)
	}
	return records.Idle()
}

// update is called whenever the agent may have become idle. c is nil on a shared store.
func (c *idleCheck) update() {
	if c == nil {
		return
	}
	t := c.term
	idle := t.coordinator.coordinator.Idle() && mayExit(t.records, t.node.signalCount > 0)
	switch {
	case !idle:
		c.idleSince = time.Time{}
	case c.idleSince.IsZero():
		c.idleSince = t.now()
		if !c.checking {
			c.timer.set(0)
		}
	}
}

func (c *idleCheck) check() {
	t := c.term
	c.checking = true
	check := read("check folder", func(_ context.Context, io IO) (bool, error) { return io.CheckFolder(dashboardGrace) })
	request(t.scope, check.withoutStore(), func(dashboardOpen bool, err error) {
		c.update()
		switch signalled := t.node.signalCount > 0; {
		case errors.Is(err, errors.ErrUnsupported):
		case err != nil:
			t.inc.stop(err)
		case c.idleSince.IsZero():
			c.checkAfter(folderInterval)
		case dashboardOpen && !signalled && t.now().Sub(c.idleSince) < dashboardGrace:
			c.checkAfter(idleInterval)
		default:
			c.tryToExit(signalled)
		}
	})
}

func (c *idleCheck) checkAfter(d time.Duration) {
	c.checking = false
	c.timer.set(d)
}

// tryToExit reads the records directly from the store, since the watch may not have delivered a new spec yet.
func (c *idleCheck) tryToExit(signalled bool) {
	t := c.term
	waitedForCommand := t.now().Sub(c.startedAt) >= FirstCommandWait
	closeStore := read("close if unused", func(ctx context.Context, io IO) (bool, error) {
		return io.CloseIfUnused(ctx, func(everUsed bool, records *state.Records) bool {
			return (everUsed || waitedForCommand) && mayExit(records, signalled)
		}), nil
	})
	request(t.scope, closeStore.withoutStore(), func(closed bool, _ error) {
		if closed {
			t.inc.stop(errGracefulStop)
		} else {
			c.checkAfter(idleInterval)
		}
	})
}
