package serve

import (
	"math"
	"sync/atomic"
	"time"
)

// sendDeadline is the time until which calls may begin. Calls share one for as long as each batch extends it before it
// passes, that is, while the agent's heartbeat is unbroken.
type sendDeadline struct{ untilUnixMilli atomic.Int64 }

// renew returns the deadline for a new batch. A deadline that has passed is replaced rather than extended, so that
// calls which were due during an outage are not sent late.
func (d *sendDeadline) renew(now time.Time, startBy int64) *sendDeadline {
	if startBy == 0 {
		startBy = math.MaxInt64
	}
	if d == nil || !d.allows(now) || startBy < d.untilUnixMilli.Load() {
		d = &sendDeadline{}
	}
	d.untilUnixMilli.Store(startBy)
	return d
}

func (d *sendDeadline) allows(now time.Time) bool { return now.UnixMilli() < d.untilUnixMilli.Load() }
