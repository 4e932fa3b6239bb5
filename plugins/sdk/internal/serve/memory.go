package serve

import (
	"errors"
	"runtime"
)

// maxExpanding bounds the calls that hold a result far larger than what they received.
// Making such a result takes only CPU, so more calls than cores would gain nothing.
const maxExpanding = 4

func newExpanding() chan struct{} {
	return make(chan struct{}, min(maxExpanding, runtime.GOMAXPROCS(0)))
}

var errNoMemory = Kind(
	errors.New("the target answered, but the timeout passed before simload could decompress the reply; give it more CPU, send less, or do not read the body"),
	"generator_busy")

// AwaitMemory waits until the call is among those that may expand a result,
// and until the replies that are queued have been taken for sending.
func (c *Call) AwaitMemory() error {
	if !c.expanding {
		if err := c.awaitSlot(); err != nil {
			return err
		}
		c.expanding = true
	}
	room := c.server.out.Backpressure()
	if room == nil {
		return nil
	}
	select {
	case <-room:
		return nil
	case <-c.Done():
		return errNoMemory
	}
}

func (c *Call) awaitSlot() error {
	select {
	case c.server.expanding <- struct{}{}:
		return nil
	default: // Done allocates, so it is asked for only when there is a wait
	}
	select {
	case c.server.expanding <- struct{}{}:
		return nil
	case <-c.Done():
		return errNoMemory
	}
}

// releaseMemory follows the queueing of the call's last reply.
func (c *Call) releaseMemory() {
	if c.expanding {
		c.expanding = false
		<-c.server.expanding
	}
}
