package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"text/tabwriter"
)

// figure is one measurement. target is empty if the figure has no limit.
type figure struct {
	what, value, target string
	missed              bool
}

func (b *bench) record(what, format string, value float64) {
	b.figures = append(b.figures, figure{what: what, value: fmt.Sprintf(format, value)})
}

// atMost records a figure that must not exceed limit. NaN misses the target.
func (b *bench) atMost(what, format string, value, limit float64) {
	target := "≤ " + fmt.Sprintf(format, limit)
	b.figures = append(b.figures, figure{what, fmt.Sprintf(format, value), target, !(value <= limit)})
}

func (b *bench) below(what, format string, value, limit float64) {
	target := "< " + fmt.Sprintf(format, limit)
	b.figures = append(b.figures, figure{what, fmt.Sprintf(format, value), target, !(value < limit)})
}

func (b *bench) atLeast(what, format string, value, limit float64) {
	target := "≥ " + fmt.Sprintf(format, limit)
	b.figures = append(b.figures, figure{what, fmt.Sprintf(format, value), target, !(value >= limit)})
}

// printFigures prints the results as a table, and fails if a target was missed.
func printFigures(out io.Writer, figures []figure) error {
	table, missed := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), 0
	fmt.Fprintln(table, "Figure\tMeasured\tTarget")
	for _, f := range figures {
		if f.missed {
			f.target += "   MISSED"
			missed++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.what, f.value, f.target)
	}
	if err := table.Flush(); err != nil || missed == 0 {
		return err
	}
	return fmt.Errorf("%d of the targets were missed", missed)
}

// median returns the middle value, or the mean of the two in the middle.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// series is the value of one quantity in each round that measured it.
type series map[int]float64

// median is rounded to the two decimals that are printed, so that a reader gets the same quotient from two of them.
func (s series) median() float64 {
	return math.Round(100*median(slices.Collect(maps.Values(s)))) / 100
}

// describe returns the text for a figure whose value is the median. format is that of one value.
func (s series) describe(what, format string) string {
	sorted := slices.Sorted(maps.Values(s))
	return fmt.Sprintf("%s (rounds from "+format+" to "+format+")", what, sorted[0], sorted[len(sorted)-1])
}

// quotient compares two series that have at least one round in common.
type quotient struct {
	dividend, divisor float64
	// lowest and highest are the extremes of the quotients within one round.
	lowest, highest float64
}

func divide(dividend, divisor series) quotient {
	var byRound []float64
	for round, value := range dividend {
		if other, ok := divisor[round]; ok {
			byRound = append(byRound, value/other)
		}
	}
	return quotient{dividend.median(), divisor.median(), slices.Min(byRound), slices.Max(byRound)}
}

func (q quotient) value() float64 { return q.dividend / q.divisor }

// describe returns the text for a figure whose value is the quotient.
func (q quotient) describe(what, unit string) string {
	return fmt.Sprintf("%s: %.2f / %.2f %s (rounds from %.2f to %.2f)", what, q.dividend, q.divisor, unit, q.lowest,
		q.highest)
}

// alternate returns the items in reverse in every other round, so that a drift in the machine's speed favours none.
func alternate[T any](round int, items []T) []T {
	items = slices.Clone(items)
	if round%2 == 1 {
		slices.Reverse(items)
	}
	return items
}
