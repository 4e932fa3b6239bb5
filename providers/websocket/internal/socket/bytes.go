package socket

import "github.com/simload/simload/providers/internal/traffic"

// A message that is sent is charged to its call, and what is received to a call that listens. Any other bytes of a
// connection, such as pings, are charged to the next call that ends on it.

// takeSent returns the bytes to charge to a call that has begun a write.
func (c *connection) takeSent() traffic.Bytes {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.senders--
	bytes := c.meter.TakeSent()
	bytes.Add(c.freeBytes())
	return bytes
}

// takeHeard returns the bytes to charge to a call that listens, and has received a message.
func (c *connection) takeHeard() traffic.Bytes {
	bytes := c.takeBytes()
	bytes.Add(c.meter.TakeReceived())
	return bytes
}

// takeBytes returns the bytes to charge to a call that neither sends a message nor listens.
func (c *connection) takeBytes() traffic.Bytes {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.freeBytes()
}

// leaveBytes passes the last bytes of a closed connection on to the Dialer, unless a call is still to take them.
func (c *connection) leaveBytes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.listeners) == 0 && c.senders == 0 {
		c.leftover.Add(c.meter.Take())
	}
}

// freeBytes takes the bytes that no sender or listener has a claim to. The caller must hold c.mu.
func (c *connection) freeBytes() (bytes traffic.Bytes) {
	if c.senders == 0 {
		bytes.Add(c.meter.TakeSent())
	}
	if len(c.listeners) == 0 {
		bytes.Add(c.meter.TakeReceived())
	}
	return bytes
}
