package serve

import (
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

// details is an executor's buffer for the description of an attempt. It is guarded by the mu of the call that uses it.
type details struct {
	encoded    []byte
	replyStart int // where the reply's content begins in encoded
	// short holds encoded while that fits. It is part of the executor, so it is more often in the CPU's cache.
	short [256]byte
}

// useDetails empties d, which may be nil, and makes it the call's buffer. The caller must hold c.mu.
func (c *Call) useDetails(d *details) {
	c.details = d
	if d == nil {
		return
	}
	if d.encoded == nil {
		d.encoded = d.short[:]
	}
	d.encoded, d.replyStart = d.encoded[:0], 0
}

// Describe replaces the description of the attempt with a copy of x.
func (c *Call) Describe(x *call.Exchange) {
	c.mu.Lock()
	if d := c.details; d != nil {
		d.encoded, d.replyStart = x.Append(d.encoded[:0])
	}
	c.mu.Unlock()
}

// moveDetails gives the description to the final reply r, and ignores later ones. It leaves out the reply's content if
// the attempt cannot be judged a failure. The caller must hold c.mu.
func (c *Call) moveDetails(r *call.Reply) {
	d := c.details
	if d == nil {
		return
	}
	c.details = nil
	encoded := d.encoded
	if r.Status != call.StatusRejected && r.Status != call.StatusFailed && c.template.reads == nil {
		encoded = encoded[:d.replyStart]
	}
	r.Details = call.Details(wire.UnsafeString(encoded))
}
