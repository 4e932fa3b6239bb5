package traffic

import "time"

// MaxBetween returns the highest value from one time up to a later one, for drawing.
// A curve that repeats is sampled, so its narrowest spikes may be missed.
func (c *Curve) MaxBetween(from, to time.Duration) float64 {
	const samples = 64
	high := max(c.At(from), c.At(max(to-1, from)))
	if repeats, _ := c.Repeats(); repeats {
		for i := range time.Duration(samples) {
			high = max(high, c.At(from+(to-from)/samples*i))
		}
		return high
	}
	for _, p := range c.Points() {
		if p.At > from && p.At < to {
			high = max(high, p.Value)
		}
	}
	return high
}
