package runner

import (
	"time"

	"github.com/simload/simload/internal/load/balance"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// control is the first loop. It steps the engine with its first worker. Only its goroutine touches its fields.
type control struct {
	*loop
	engine *engine.Engine
	gate   deadline.Gate
	halted bool
	// idle, if set, is closed when no run is left.
	idle chan struct{}
	// preparing holds, by run, the channel on which Prepare waits for the run's shared clients to start.
	preparing map[string]chan<- error
	// scaler is nil if the number of workers is fixed. resizing is set while a change of that number is under way.
	scaler   *balance.Scaler
	resizing bool
}

func (c *control) iterate(wall time.Time, now time.Duration) time.Duration {
	c.enforceDeadline(wall, now)
	next := c.handleQueued(now, c.step)
	if c.idle != nil && c.engine.Idle() {
		close(c.idle)
		c.idle = nil
	}
	if c.gate.Suspended {
		next = min(next, now+deadline.PollInterval)
	}
	if c.scaler != nil && !c.resizing && !c.halted && now >= c.scaler.NextCheck() {
		c.scale(now)
	}
	return next
}

// enforceDeadline suspends or resumes the engine, and tells the other loops of any change.
func (c *control) enforceDeadline(wall time.Time, now time.Duration) {
	before := c.gate
	c.gate.Enforce(c.engine, now, wall, c.runner.options.Deadline.get())
	if c.gate != before {
		c.runner.gate.Store(new(c.gate))
		for _, l := range c.runner.allLoops()[1:] {
			l.wake()
		}
	}
}

func (c *control) step(now time.Duration, replies []call.Reply) time.Duration {
	out, options := c.engine.Step(now, replies), &c.runner.options
	c.flush(out, c.gate.Deadline.Until)
	for _, s := range out.Samples {
		options.OnSample(s)
		if s.Stage == state.StageDone {
			c.runner.providers.forgetTemplates(s.Run)
		}
	}
	for i := 0; i < len(out.Checks) && options.OnChecks != nil; i++ {
		options.OnChecks(out.Checks[i])
	}
	if out.HasPoolRequests {
		options.OnPoolRequests()
	}
	if out.HasQueueTraffic {
		options.OnQueueTraffic()
	}
	for _, p := range out.Prepared {
		c.preparing[p.Run] <- p.Err
		delete(c.preparing, p.Run)
	}
	return out.Next
}

// scale changes the number of workers if the load calls for it.
func (c *control) scale(now time.Duration) {
	var load balance.Load
	for _, l := range c.runner.allLoops() {
		load.Busy += time.Duration(l.busy.Load())
		load.InFlight += int(l.inFlight.Load())
	}
	workers := c.scaler.Update(now, load)
	if workers == c.scaler.Workers {
		return
	}
	c.resizing = true
	go func() {
		// A provider that is down takes no new stream. The next check tries again.
		err := c.runner.providers.addLoops(workers)
		c.post(func(now time.Duration) {
			c.resizing = false
			if err == nil {
				c.scaler.Workers = workers
				c.setWorkers(now, workers)
			}
		})
	}()
}

// setWorkers spreads the clients over a number of loops, which must have their streams.
func (c *control) setWorkers(now time.Duration, workers int) {
	c.engine.SetWorkers(now, workers)
	for _, l := range c.runner.allLoops()[1:workers] {
		worker := c.engine.Worker(l.index)
		l.post(func(time.Duration) { l.worker = worker })
	}
}
