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
	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// CompileCurves compiles every instance of every curve block.
func (c *Compiler) CompileCurves() {
	curves, _ := c.Expand(c.BlocksOfType("curve"))
	for _, i := range curves {
		restore := c.UseConstants(i.Constants)
		c.curves[i.Name()] = c.compileCurve(i.Block)
		restore()
	}
}

// compileCurve returns nil if the block has an error or reads an unknown variable.
func (c *Compiler) compileCurve(b *hclspec.Block) *traffic.Curve {
	points := c.readPoints(b)
	known := points != nil
	repeat, _ := c.Optional(b, "repeat", rule.Bool, &known).AsBool()
	name, err := c.Optional(b, "timezone", rule.TimeZone, &known).AsString()
	hasZone := err == nil
	if !known {
		return nil
	}
	curve := traffic.NewCurve(points)
	switch length, _ := curve.End(); {
	case !hasZone && !repeat:
		return curve
	case !hasZone:
		return curve.Repeat(nil)
	case !repeat:
		c.Errorf(b.Expr("timezone").Range(), "Time zone without repeat",
			"Only a repeating curve follows a wall clock. Add repeat = true, or remove timezone.")
	case !traffic.FitsCalendar(length):
		c.Errorf(b.Expr("timezone").Range(), "Curve does not fit a day", "With a timezone, a curve must divide a day "+
			"evenly or be whole days long, and this one lasts %s.", value.FormatDuration(length))
	default:
		zone, _ := tz.Load(name) // rule.TimeZone has accepted the name
		c.checkStartOfDay(b, zone, length)
		return curve.Repeat(zone)
	}
	return nil
}

// readPoints returns the points of one cycle of a curve, or nil.
func (c *Compiler) readPoints(b *hclspec.Block) []traffic.Point {
	series, stages := b.Nested("series"), c.NonNull(b, "stages")
	switch other := cmp.Or(stages, c.NonNull(b, "from")); {
	case len(series) > 0 && other != nil:
		c.Errorf(other.NameRange, "Conflicting arguments",
			"A curve with a series takes its whole shape from that, so it cannot have %s.", other.Name)
	case len(series) > 0:
		return c.readSeries(b.Name(), series[0])
	case stages != nil:
		return c.readStages(b, stages.Expr)
	case !b.Incomplete:
		c.Errorf(b.Range, "Missing argument", "A curve needs stages, or a series block.")
	}
	return nil
}

func (c *Compiler) readStages(b *hclspec.Block, e hcl.Expression) []traffic.Point {
	known := true
	from, _ := c.Optional(b, "from", rule.Between(0, program.MaxRate), &known).AsFloat()
	stages, ok := c.SplitList(e)
	if !ok {
		c.ReportWrongShape("stages", e, c.ConstantScope(), `a list, such as [{ to = 100, over = "1m" }, { hold = "5m" }]`)
		return nil
	}
	points := []traffic.Point{{Value: from}}
	for _, stage := range stages {
		point, ok := c.readStage(stage, points[len(points)-1])
		points = append(points, point)
		known = known && ok
	}
	if !known {
		return nil
	}
	if points[len(points)-1].At == 0 {
		c.Errorf(e.Range(), "Curve has no length",
			`A curve ends with its last stage, so one needs an over or a hold, such as { hold = "5m" }.`)
		return nil
	}
	return points
}

// readStage returns the point at which a stage ends, given the point at which it starts.
func (c *Compiler) readStage(e hcl.Expression, before traffic.Point) (traffic.Point, bool) {
	fields, ok := c.ObjectFields("a stage", e, "to", "over", "hold")
	if !ok {
		return before, false
	}
	to, over, hold := fields["to"], fields["over"], fields["hold"]
	if (to == nil) == (hold == nil) || hold != nil && over != nil {
		c.Errorf(e.Range(), "Invalid stage",
			`A stage is a line, { to = 100, over = "1m" }, a jump, { to = 100 }, or a constant level, { hold = "5m" }.`)
		return before, false
	}
	point := before
	if to != nil {
		point.Value, ok = c.Number("to", to, rule.Between(0, program.MaxRate))
	}
	for _, name := range []string{"over", "hold"} {
		if fields[name] == nil {
			continue
		}
		v, known := c.Constant(name, fields[name], rule.Duration)
		length, _ := v.AsDuration()
		if length > rule.MaxDuration-point.At {
			c.Errorf(fields[name].Range(), "Curve is too long", "A curve may last at most 100 years.")
			return before, false
		}
		point.At += length
		ok = ok && known
	}
	return point, ok
}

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

// setsFormat returns a rule that checks the value of a CSV setting and stores it in format.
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

// readSamples returns the rows that a series block selects, or nil.
func (c *Compiler) readSamples(b *hclspec.Block) []datafile.Sample {
	file := b.Expr("file")
	name, content, known := c.ReadNamedFile("file", file)
	var s datafile.Selection
	s.Time, _ = c.Optional(b, "time", rule.String, &known).AsString()
	s.Value, _ = c.Optional(b, "value", rule.String, &known).AsString()
	s.From = parseTimestamp(c.Optional(b, "from", isTimestamp, &known))
	s.Until = parseTimestamp(c.Optional(b, "until", isTimestamp, &known))
	var format datafile.Format
	for _, setting := range datafile.Settings() {
		c.Optional(b, setting, setsFormat(&format, setting), &known)
	}
	format.SetColumns(decode.Strings(c.Optional(b, "columns", isNames, &known)))
	if !known {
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

func sentence(err error) string {
	text := err.Error()
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

// readSeries converts recorded traffic to points, with the first row at time 0. It returns nil after an error.
func (c *Compiler) readSeries(curve string, b *hclspec.Block) []traffic.Point {
	samples := c.readSamples(b)
	known := samples != nil
	length, _ := c.Optional(b, "compress_to", rule.NotTooLong(rule.PositiveDuration), &known).AsDuration()
	peak, err := c.Optional(b, "peak", rule.Between(0, program.MaxRate), &known).AsFloat()
	hasPeak := err == nil
	if !known {
		return nil
	}
	start := samples[0].At
	recorded := samples[len(samples)-1].At.Sub(start)
	highest := slices.MaxFunc(samples, func(x, y datafile.Sample) int { return cmp.Compare(x.Value, y.Value) })
	switch at := b.Expr("file").Range(); {
	case recorded > rule.MaxDuration:
		c.Errorf(at, "Curve is too long", "Lines %d and %d are over 100 years apart.", samples[0].Line,
			samples[len(samples)-1].Line)
		return nil
	case !hasPeak && highest.Value > program.MaxRate:
		c.Errorf(at, "Invalid series", "The value on line %d is above the limit of %d. Scale the series with peak.",
			highest.Line, program.MaxRate)
		return nil
	case hasPeak && peak > 0 && highest.Value == 0:
		c.Errorf(b.Expr("peak").Range(), "Invalid series", "Every value is 0, so none can be scaled to this peak.")
		return nil
	}
	compress := func(d time.Duration) time.Duration {
		if length == 0 {
			return d
		}
		return time.Duration(math.Round(float64(d) / float64(recorded) * float64(length)))
	}
	spacing := medianSpacing(samples)
	c.timings[curve] = seriesTiming{spacing: spacing, playedSpacing: compress(spacing), start: start, hasPeak: hasPeak}
	points := make([]traffic.Point, len(samples))
	for i, s := range samples {
		points[i] = traffic.Point{At: compress(s.At.Sub(start)), Value: s.Value}
		if hasPeak && highest.Value > 0 {
			points[i].Value = s.Value / highest.Value * peak
		}
	}
	return points
}

// seriesTiming holds what checkUnit and checkStartOfDay need to know about the recorded rows of a series.
type seriesTiming struct {
	// spacing is the median time between rows as recorded, and playedSpacing is that time after compress_to.
	spacing, playedSpacing time.Duration
	start                  time.Time
	// hasPeak says that the configuration sets the scale, so the unit of the file does not matter.
	hasPeak bool
}

// medianSpacing returns the median of the times between samples, so that a few missing rows do not count.
func medianSpacing(samples []datafile.Sample) time.Duration {
	intervals := make([]time.Duration, len(samples)-1)
	for i := range intervals {
		intervals[i] = samples[i+1].At.Sub(samples[i].At)
	}
	slices.Sort(intervals)
	median := intervals[(len(intervals)-1)/2]
	// Timestamps from a spreadsheet or a scraper have some jitter, so round to a unit that is within 1%.
	for _, unit := range []time.Duration{time.Hour, time.Minute, time.Second} {
		if rounded := median.Round(unit); (rounded - median).Abs() <= median/100 {
			return rounded
		}
	}
	return median
}

// checkUnit reports a series that a population plays as a rate without setting `per`. A file does not say whether a
// value is a count for its row or a rate. The two are equal only if the rows are defaultUnit apart.
func (c *Compiler) checkUnit(population *hclspec.Block, rate *hcl.Attribute, curve string, defaultUnit time.Duration) {
	timing, isSeries := c.timings[curve]
	if !isSeries || timing.hasPeak || timing.spacing == defaultUnit || c.NonNull(population, "per") != nil {
		return
	}
	compressionHint := ""
	if timing.playedSpacing != timing.spacing && timing.playedSpacing > 0 {
		compressionHint = fmt.Sprintf(" That keeps the recorded rate under compress_to; per = %q keeps the recorded total.",
			value.FormatDuration(timing.playedSpacing))
	}
	c.LikelyMistakef(rate.Expr.Range(), "Series has no unit",
		"The rows of curve.%s are %s apart, and nothing says how much time each value covers. "+
			"If each is the count for its row, give the population per = %[2]q.%s "+
			"If they are rates, set per to their unit, such as %q. Or give the series a peak.",
		curve, value.FormatDuration(timing.spacing), compressionHint, value.FormatDuration(defaultUnit))
}

// checkStartOfDay reports a series of whole days that would be played at other hours than it was recorded:
// a curve with a time zone plays its first row at midnight.
func (c *Compiler) checkStartOfDay(curve *hclspec.Block, zone *time.Location, length time.Duration) {
	timing, isSeries := c.timings[curve.Name()]
	if !isSeries || timing.playedSpacing != timing.spacing || length < 24*time.Hour {
		return
	}
	if c.NonNull(curve.Nested("series")[0], "from") != nil {
		return
	}
	// Times without a zone are held as UTC.
	for _, start := range []time.Time{timing.start.UTC(), timing.start.In(zone)} {
		if start.Format(time.TimeOnly) == "00:00:00" {
			return
		}
	}
	c.LikelyMistakef(curve.Expr("timezone").Range(), "Series does not start at midnight",
		"With a timezone, the first row is played at midnight, so each row would be played at the wrong hour. "+
			"Set the series' from to the time that is to be played at midnight.")
}
