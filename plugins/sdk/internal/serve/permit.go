package serve

import (
	"math"
	"sync/atomic"
	"time"
)

// permit is an unbroken span of the agent's heartbeat. Its calls may begin until it ends.
type permit struct{ untilUnixMilli atomic.Int64 }

// renew returns the permit of a batch. One that has lapsed is never extended,
// so that load which fell in a gap is not sent late.
func (p *permit) renew(now time.Time, startBy int64) *permit {
	if startBy == 0 {
		startBy = math.MaxInt64
	}
	if p == nil || !p.covers(now) || startBy < p.untilUnixMilli.Load() {
		p = &permit{}
	}
	p.untilUnixMilli.Store(startBy)
	return p
}

func (p *permit) covers(now time.Time) bool { return now.UnixMilli() < p.untilUnixMilli.Load() }
