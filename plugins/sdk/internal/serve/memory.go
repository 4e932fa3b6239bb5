package serve

import "errors"

// maxMemorySlots bounds the calls that hold a result far larger than what they received. Building such a result takes
// only CPU, so more slots than cores would gain nothing.
const maxMemorySlots = 4

var errNoMemory = Kind(
	errors.New("the target answered, but the timeout passed before simload could decompress the reply; give it more "+
		"CPU, send less, or do not read the body"),
	"generator_busy")

// AwaitMemory waits until the call has a memory slot and the queue of replies is short.
func (c *Call) AwaitMemory() error {
	if !c.holdsMemory {
		if err := c.awaitSlot(); err != nil {
			return err
		}
		c.holdsMemory = true
	}
	drained := c.stream.outbox.Backpressure()
	if drained == nil {
		return nil
	}
	select {
	case <-drained:
		return nil
	case <-c.Done():
		return errNoMemory
	}
}

func (c *Call) awaitSlot() error {
	select {
	case c.stream.server.memorySlots <- struct{}{}:
		return nil
	default: // Done allocates, so call it only if the call must wait
	}
	select {
	case c.stream.server.memorySlots <- struct{}{}:
		return nil
	case <-c.Done():
		return errNoMemory
	}
}

// releaseMemory frees the call's memory slot. Call it after the final reply is queued.
func (c *Call) releaseMemory() {
	if c.holdsMemory {
		c.holdsMemory = false
		<-c.stream.server.memorySlots
	}
}
