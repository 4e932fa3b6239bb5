package compile

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
)

// recording is what the rows of a series suggest about the unit of its values.
type recording struct {
	// spacing is the usual time between rows as recorded, and played is that time after compress_to.
	spacing, played time.Duration
	start           time.Time
	// hasPeak says that the configuration sets the scale, so the unit of the file does not matter.
	hasPeak bool
}

// usualSpacing returns the median of the times between samples, so that a few missing rows do not count.
func usualSpacing(samples []datafile.Sample) time.Duration {
	gaps := make([]time.Duration, len(samples)-1)
	for i := range gaps {
		gaps[i] = samples[i+1].At.Sub(samples[i].At)
	}
	slices.Sort(gaps)
	median := gaps[(len(gaps)-1)/2]
	// The times of a spreadsheet or a scraper are a little off.
	for _, unit := range []time.Duration{time.Hour, time.Minute, time.Second} {
		if rounded := median.Round(unit); (rounded - median).Abs() <= median/100 {
			return rounded
		}
	}
	return median
}

// checkUnit reports a series that a population plays as a rate, when only a default says in which unit.
// A count for each row and a rate look the same in a file, and agree only if the rows are that unit apart.
func (c *compiler) checkUnit(population *hclspec.Block, rate *hcl.Attribute, curve string, assumed time.Duration) {
	r, isSeries := c.recordings[curve]
	if !isSeries || r.hasPeak || r.spacing == assumed || c.written(population, "per") != nil {
		return
	}
	compressed := ""
	if r.played != r.spacing && r.played > 0 {
		compressed = fmt.Sprintf(" That keeps the recorded rate under compress_to; per = %q keeps the recorded total.",
			value.FormatDuration(r.played))
	}
	c.guessf(rate.Expr.Range(), "Series has no unit",
		"The rows of curve.%s are %s apart, and nothing says how much time each value covers. "+
			"If each is the count for its row, give the population per = %[2]q.%s "+
			"If they are rates, set per to their unit, such as %q. Or give the series a peak.",
		curve, value.FormatDuration(r.spacing), compressed, value.FormatDuration(assumed))
}

// checkStartOfDay reports a series of whole days that would be played at other hours than it was recorded:
// a curve with a time zone plays its first row at midnight.
func (c *compiler) checkStartOfDay(curve *hclspec.Block, zone *time.Location, length time.Duration) {
	r, isSeries := c.recordings[curve.Name()]
	if !isSeries || r.played != r.spacing || length < 24*time.Hour {
		return
	}
	if c.written(curve.Nested("series")[0], "from") != nil {
		return
	}
	// Times without a zone are held as UTC.
	for _, start := range []time.Time{r.start.UTC(), r.start.In(zone)} {
		if start.Format(time.TimeOnly) == "00:00:00" {
			return
		}
	}
	c.guessf(curve.Expr("timezone").Range(), "Series does not start at midnight",
		"With a timezone, the first row is played at midnight, so each row would be played at the wrong hour. "+
			"Set the series' from to the time that is to be played at midnight.")
}
