package forecast

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

const (
	// A queue falls behind if it is left with more than maxLeftShare of what was put.
	maxLeftShare = 0.1
	// Takers mostly wait if they get less than minBusyShare of what they could take.
	minBusyShare = 0.5
)

// addNotes says in each simulation's forecast what will become of its queues and its takers.
func (m *queueModel) addNotes() {
	for _, c := range m.clusters {
		for _, q := range c.queues {
			note := ""
			if c.why == "" {
				note = q.note()
			}
			for _, f := range m.forecasters {
				if slices.Contains(f.Simulation.Declared.Queues, q.Name) {
					f.addNote(note)
				}
			}
		}
		for _, t := range c.takers {
			t.in.addNote(c.takerNote(t))
		}
	}
}

func (f *forecaster) addNote(note string) {
	f.result.Figures.Notes = append(f.result.Figures.Notes, note)
}

func (q *queueInput) note() string {
	var dropped, fullAfter, left []float64
	for _, o := range q.outcomes {
		dropped, fullAfter, left = append(dropped, o.dropped), append(fullAfter, o.fullAfter), append(left, o.left)
	}
	isEndless := slices.ContainsFunc(q.supplies, func(s supply) bool { return s.from.end > maxTime })
	switch {
	case slices.Min(dropped) >= 1:
		amount := "values"
		if !isEndless {
			amount = roughly(dropped, roughCount) + " values"
		}
		return fmt.Sprintf("queue.%s will be full in %s and drop %s, which fails the run. "+
			"Add takers, put less, or raise its capacity.", q.Name, roughly(fullAfter, roughDuration), amount)
	case slices.Max(dropped) >= 1:
		return fmt.Sprintf("queue.%s may fill and drop values, which would fail the run: that depends on how fast its "+
			"takers are.", q.Name)
	case slices.Min(left) < max(maxLeftShare*q.outcomes[0].put, 1):
		return ""
	case !isEndless:
		return fmt.Sprintf("The takers of queue.%s will fall behind, and leave %s values.", q.Name, roughly(left, roughCount))
	}
	return fmt.Sprintf("The takers of queue.%s will fall behind.", q.Name)
}

func (c *clusterModel) takerNote(t *takerInput) string {
	const notEstimated = "Some figures of population.%s are not estimated: %s."
	if c.why != "" {
		return fmt.Sprintf(notEstimated, t.Name, c.why)
	}
	var queues []string
	isFed := false
	for _, q := range c.queues {
		if t.queues.takesFrom(q.Queue) {
			queues, isFed = append(queues, "queue."+q.Name), isFed || len(q.supplies) > 0 || q.depth > 0
		}
	}
	from := strings.Join(queues, " and ")
	var rates, takes []float64
	mostlyWaits := true
	for _, o := range t.outcomes {
		rates, takes = append(rates, o.peakRate), append(takes, o.takes)
		mostlyWaits = mostlyWaits && o.busyShare < minBusyShare
	}
	switch {
	case !isFed:
		return fmt.Sprintf("population.%s will only wait: no simulation that will be running puts into %s.", t.Name, from)
	case mostlyWaits && t.Model == program.Open:
		return fmt.Sprintf("Most sessions of population.%s will wait in vain: less is put into %s than they ask for.",
			t.Name, from)
	case mostlyWaits:
		return fmt.Sprintf("population.%s will mostly wait: what is put into %s sets its rate, and more clients would "+
			"add no load.", t.Name, from)
	case !t.certaintyOf(rates).known() || !math.IsNaN(takes[0]) && !t.certaintyOf(takes).known():
		return fmt.Sprintf(notEstimated, t.Name, "how much it takes from "+from+" depends on the target's speed at this load")
	}
	return ""
}

// roughly gives a number's likeliest value if the scenarios come close, and otherwise its range.
func roughly(values []float64, format func(float64) string) string {
	low, high := format(slices.Min(values)), format(slices.Max(values))
	if spreadOf(values) <= maxTimeChange || low == high {
		return "about " + format(values[0])
	}
	return low + " to " + high
}

func roughCount(n float64) string { return termfmt.Count(int64(twoDigits(n))) }

func roughDuration(seconds float64) string {
	d := time.Duration(max(seconds, 1) * float64(time.Second)).Round(time.Second)
	if d >= 10*time.Minute {
		d = d.Round(time.Minute)
	}
	return value.FormatDuration(d)
}

func twoDigits(n float64) float64 {
	unit := math.Pow10(max(int(math.Log10(n))-1, 0))
	return math.Round(n/unit) * unit
}
