package traffic

import "time"

// Delay returns the curve as it is after standing still for a time: from then on
// its value at t is the original's at t − d. One on a wall clock does not wait.
func (c *Curve) Delay(d time.Duration) *Curve {
	switch l := c.loop; {
	case d == 0 || c.endless && (l == nil || l.zone != nil):
		return c
	case l != nil:
		return looped(l.lap, nil, []span{{phase: (l.length - d%l.length) % l.length}})
	}
	points := c.Points()
	for i := range points {
		points[i].At += d
	}
	return NewCurve(points)
}
