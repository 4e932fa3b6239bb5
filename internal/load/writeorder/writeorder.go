// Package writeorder orders the writes of a client's behavior and background blocks to its state, so that a slow poll
// cannot overwrite a newer value. A behavior's write is stamped when it is made, so it always wins. A poll's is stamped
// when its request is sent.
package writeorder

// Clock is the logical clock of one client. A nil Clock, for a client without background blocks, accepts every write.
type Clock struct {
	now uint64
	// stamps has the stamp of each state slot's current value.
	stamps []uint64
}

// New returns the clock of a client with a number of state slots.
func New(slots int) *Clock { return &Clock{stamps: make([]uint64, slots)} }

// Next returns a stamp that is later than all before it.
func (c *Clock) Next() uint64 {
	if c == nil {
		return 0
	}
	c.now++
	return c.now
}

// Accept reports whether a write is newer than the slot's value, and if so records its stamp.
func (c *Clock) Accept(slot int, stamp uint64) bool {
	if c == nil {
		return true
	}
	if stamp < c.stamps[slot] {
		return false
	}
	c.stamps[slot] = stamp
	return true
}
