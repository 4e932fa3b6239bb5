// Package resolution divides a run into at most MaxPoints periods of equal width, for charts and for exemplars.
package resolution

import "time"

// MaxPoints leaves room for a day and its drain, at two minutes a point.
const MaxPoints = 750

// widths are the successive widths of periods; after the last, they double. Each divides the next, and they include
// the minute and the hour in which old history is stored, so a period is never split.
var widths = []time.Duration{
	time.Second, 2 * time.Second, 4 * time.Second, 12 * time.Second,
	time.Minute, 2 * time.Minute, 4 * time.Minute, 12 * time.Minute, time.Hour,
}

// Next returns the narrowest width that is wider than the given one.
func Next(width time.Duration) time.Duration {
	for _, next := range widths {
		if next > width {
			return next
		}
	}
	return 2 * width
}

// For returns the narrowest width at which MaxPoints periods reach past a time.
func For(elapsed time.Duration) time.Duration {
	width := widths[0]
	for elapsed/width >= MaxPoints {
		width = Next(width)
	}
	return width
}
