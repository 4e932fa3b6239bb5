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
)

// idleCheck ends the embedded agent when it is not needed, or when its data folder is gone.
type idleCheck struct {
	term      *term
	timer     *timer
	startedAt time.Time
	idle      bool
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
	wasIdle := c.idle
	c.idle = t.coordinator.coordinator.Idle() && mayExit(t.records, t.node.signalCount > 0)
	if c.idle && !wasIdle && !c.checking {
		c.timer.set(0)
	}
}

func (c *idleCheck) check() {
	t := c.term
	c.checking = true
	check := write("check folder", func(_ context.Context, io IO) error { return io.CheckFolder() })
	request(t.scope, check.withoutStore(), func(_ none, err error) {
		c.update()
		switch {
		case errors.Is(err, errors.ErrUnsupported):
		case err != nil:
			t.inc.stop(err)
		case !c.idle:
			c.checkAfter(folderInterval)
		default:
			c.tryToExit(t.node.signalCount > 0)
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
