package termfmt

import "math"

// Bars are the columns of a sparkline, lowest first.
const Bars = "▁▂▃▄▅▆▇█"

// Bar is the column for a height from 0 to 1.
func Bar(height float64) rune {
	bars := []rune(Bars)
	return bars[int(math.Round(height*float64(len(bars)-1)))]
}
