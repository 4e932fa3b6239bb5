package traffic

import "time"

// Later returns t + d, or Never if that would overflow.
func Later(t, d time.Duration) time.Duration {
	if d == Never || t > 0 && d > Never-t {
		return Never
	}
	return t + d
}
