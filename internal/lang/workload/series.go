package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

func isTimestamp(v value.Value) error {
	text, err := v.AsString()
	if err == nil {
		_, err = datafile.ParseTimestamp(text)
	}
	return err
}

func parseTimestamp(v value.Value) *datafile.Timestamp {
	text, _ := v.AsString()
	if stamp, err := datafile.ParseTimestamp(text); err == nil {
		return &stamp
	}
	return nil
}

// setsFormat is a rule that also keeps what it passes.
func setsFormat(format *datafile.Format, setting string) rule.Func {
	return func(v value.Value) error {
		text, err := v.AsString()
		if err != nil {
			return err
		}
		return format.Set(setting, text)
	}
}

func isNames(v value.Value) error {
	if !v.IsArray() || len(decode.Strings(v)) != v.Len() {
		return errors.New(`a list of names is required, such as ["time", "value"]`)
	}
	return nil
}

// samples returns the rows that a series block selects, or nil.
func (c *Compiler) samples(b *hclspec.Block) []datafile.Sample {
	file := b.Expr("file")
	name, content, whole := c.ReadNamedFile("file", file)
	var s datafile.Selection
	s.Time, _ = c.Optional(b, "time", rule.String, &whole).AsString()
	s.Value, _ = c.Optional(b, "value", rule.String, &whole).AsString()
	s.From = parseTimestamp(c.Optional(b, "from", isTimestamp, &whole))
	s.Until = parseTimestamp(c.Optional(b, "until", isTimestamp, &whole))
	var format datafile.Format
	for _, setting := range datafile.Settings() {
		c.Optional(b, setting, setsFormat(&format, setting), &whole)
	}
	format.SetColumns(decode.Strings(c.Optional(b, "columns", isNames, &whole)))
	if !whole {
		return nil
	}
	var samples []datafile.Sample
	t, err := datafile.Read(name, content, format)
	if err == nil {
		samples, err = t.Series(s)
		if t.Ambiguity != nil {
			c.ReportAmbiguity(file.Range().Ptr(), name, *t.Ambiguity)
		}
	}
	switch {
	case err == nil:
		if columns := t.Header.Cells; s.Value == "" && len(columns) > 2 {
			c.LikelyMistakef(file.Range(), "Series has several columns",
				"The file has %d columns. Set value to the name of the one to play, such as value = %.40q.",
				len(columns), columns[1])
		}
		return samples
	case !errors.Is(err, datafile.ErrEmptyWindow):
		c.Errorf(file.Range(), "Invalid series", "%s", sentence(err))
	case s.From != nil:
		c.Errorf(b.Expr("from").Range(), "Series has no rows", "%s", sentence(err))
	default:
		c.Errorf(b.Expr("until").Range(), "Series has no rows", "%s", sentence(err))
	}
	return nil
}

// sentence ends an error with a full stop, unless it has ended itself.
func sentence(err error) string {
	text := err.Error()
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

// series returns recorded traffic as points, with its first row at 0, or nil.
func (c *Compiler) series(curve string, b *hclspec.Block) []traffic.Point {
	samples := c.samples(b)
	whole := samples != nil
	length, _ := c.Optional(b, "compress_to", rule.NotTooLong(rule.PositiveDuration), &whole).AsDuration()
	peak, noPeak := c.Optional(b, "peak", rule.Between(0, program.MaxRate), &whole).AsFloat()
	if !whole {
		return nil
	}
	start := samples[0].At
	recorded := samples[len(samples)-1].At.Sub(start)
	top := slices.MaxFunc(samples, func(x, y datafile.Sample) int { return cmp.Compare(x.Value, y.Value) })
	switch at := b.Expr("file").Range(); {
	case recorded > rule.MaxDuration:
		c.Errorf(at, "Curve is too long", "Lines %d and %d are over 100 years apart.", samples[0].Line, samples[len(samples)-1].Line)
		return nil
	case noPeak != nil && top.Value > program.MaxRate:
		c.Errorf(at, "Invalid series", "The value on line %d is above the limit of %d. Scale the series with peak.", top.Line, program.MaxRate)
		return nil
	case noPeak == nil && peak > 0 && top.Value == 0:
		c.Errorf(b.Expr("peak").Range(), "Invalid series", "Every value is 0, so none can be scaled to this peak.")
		return nil
	}
	spacing := medianSpacing(samples)
	played := spacing
	if length > 0 {
		played = time.Duration(math.Round(float64(spacing) / float64(recorded) * float64(length)))
	}
	c.timings[curve] = seriesTiming{spacing: spacing, played: played, start: start, hasPeak: noPeak == nil}
	points := make([]traffic.Point, len(samples))
	for i, s := range samples {
		p := traffic.Point{At: s.At.Sub(start), Value: s.Value}
		if length > 0 {
			p.At = time.Duration(math.Round(float64(p.At) / float64(recorded) * float64(length)))
		}
		if noPeak == nil && top.Value > 0 {
			p.Value = s.Value / top.Value * peak
		}
		points[i] = p
	}
	return points
}

// seriesTiming is what the rows of a series suggest about the unit of its values.
type seriesTiming struct {
	// spacing is the usual time between rows as recorded, and played is that time after compress_to.
	spacing, played time.Duration
	start           time.Time
	// hasPeak says that the configuration sets the scale, so the unit of the file does not matter.
	hasPeak bool
}

// medianSpacing returns the median of the times between samples, so that a few missing rows do not count.
func medianSpacing(samples []datafile.Sample) time.Duration {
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
func (c *Compiler) checkUnit(population *hclspec.Block, rate *hcl.Attribute, curve string, assumed time.Duration) {
	r, isSeries := c.timings[curve]
	if !isSeries || r.hasPeak || r.spacing == assumed || c.NonNull(population, "per") != nil {
		return
	}
	compressed := ""
	if r.played != r.spacing && r.played > 0 {
		compressed = fmt.Sprintf(" That keeps the recorded rate under compress_to; per = %q keeps the recorded total.",
			value.FormatDuration(r.played))
	}
	c.LikelyMistakef(rate.Expr.Range(), "Series has no unit",
		"The rows of curve.%s are %s apart, and nothing says how much time each value covers. "+
			"If each is the count for its row, give the population per = %[2]q.%s "+
			"If they are rates, set per to their unit, such as %q. Or give the series a peak.",
		curve, value.FormatDuration(r.spacing), compressed, value.FormatDuration(assumed))
}

// checkStartOfDay reports a series of whole days that would be played at other hours than it was recorded:
// a curve with a time zone plays its first row at midnight.
func (c *Compiler) checkStartOfDay(curve *hclspec.Block, zone *time.Location, length time.Duration) {
	r, isSeries := c.timings[curve.Name()]
	if !isSeries || r.played != r.spacing || length < 24*time.Hour {
		return
	}
	if c.NonNull(curve.Nested("series")[0], "from") != nil {
		return
	}
	// Times without a zone are held as UTC.
	for _, start := range []time.Time{r.start.UTC(), r.start.In(zone)} {
		if start.Format(time.TimeOnly) == "00:00:00" {
			return
		}
	}
	c.LikelyMistakef(curve.Expr("timezone").Range(), "Series does not start at midnight",
		"With a timezone, the first row is played at midnight, so each row would be played at the wrong hour. "+
			"Set the series' from to the time that is to be played at midnight.")
}
