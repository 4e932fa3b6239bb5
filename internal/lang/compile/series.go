package compile

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// namedFile reads the data file that an argument names.
func (c *compiler) namedFile(argumentName string, e hcl.Expression) (name string, content []byte, ok bool) {
	v, ok := c.constant(argumentName, e, rule.String)
	if !ok {
		return "", nil, false
	}
	name, _ = v.AsString()
	content, err := c.cfg.ReadFile(name, e.Range().Filename)
	if c.readsSecret(e) {
		name = redact.Masked
	}
	if err != nil {
		c.errorf(e.Range(), "Unreadable file", "%q cannot be read: %s.", name, err)
	}
	return name, content, err == nil
}

func isStamp(v value.Value) error {
	text, err := v.AsString()
	if err == nil {
		_, err = datafile.ParseTimestamp(text)
	}
	return err
}

func stampOf(v value.Value) *datafile.Timestamp {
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
	if !v.IsArray() || len(textsIn(v)) != v.Len() {
		return errors.New(`a list of names is required, such as ["time", "value"]`)
	}
	return nil
}

// textsIn returns the texts in a list.
func textsIn(list value.Value) (names []string) {
	for _, element := range list.Elements() {
		if name, err := element.AsString(); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// samples returns the rows that a series block selects, or nil.
func (c *compiler) samples(b *hclspec.Block) []datafile.Sample {
	file := b.Expr("file")
	name, content, whole := c.namedFile("file", file)
	var s datafile.Selection
	s.Time, _ = c.optional(b, "time", rule.String, &whole).AsString()
	s.Value, _ = c.optional(b, "value", rule.String, &whole).AsString()
	s.From = stampOf(c.optional(b, "from", isStamp, &whole))
	s.Until = stampOf(c.optional(b, "until", isStamp, &whole))
	var format datafile.Format
	for _, setting := range datafile.Settings() {
		c.optional(b, setting, setsFormat(&format, setting), &whole)
	}
	format.SetColumns(textsIn(c.optional(b, "columns", isNames, &whole)))
	if !whole {
		return nil
	}
	var samples []datafile.Sample
	t, err := datafile.Read(name, content, format)
	if err == nil {
		samples, err = t.Series(s)
		if t.Ambiguity != nil {
			c.reportDoubt(file.Range().Ptr(), name, *t.Ambiguity)
		}
	}
	switch {
	case err == nil:
		if columns := t.Header.Cells; s.Value == "" && len(columns) > 2 {
			c.guessf(file.Range(), "Series has several columns",
				"The file has %d columns. Set value to the name of the one to play, such as value = %.40q.",
				len(columns), columns[1])
		}
		return samples
	case !errors.Is(err, datafile.ErrEmptyWindow):
		c.errorf(file.Range(), "Invalid series", "%s", sentence(err))
	case s.From != nil:
		c.errorf(b.Expr("from").Range(), "Series has no rows", "%s", sentence(err))
	default:
		c.errorf(b.Expr("until").Range(), "Series has no rows", "%s", sentence(err))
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
func (c *compiler) series(curve string, b *hclspec.Block) []traffic.Point {
	samples := c.samples(b)
	whole := samples != nil
	length, _ := c.optional(b, "compress_to", rule.NotTooLong(rule.PositiveDuration), &whole).AsDuration()
	peak, noPeak := c.optional(b, "peak", rule.Between(0, program.MaxRate), &whole).AsFloat()
	if !whole {
		return nil
	}
	start := samples[0].At
	recorded := samples[len(samples)-1].At.Sub(start)
	top := slices.MaxFunc(samples, func(x, y datafile.Sample) int { return cmp.Compare(x.Value, y.Value) })
	switch at := b.Expr("file").Range(); {
	case recorded > rule.MaxDuration:
		c.errorf(at, "Curve is too long", "Lines %d and %d are over 100 years apart.", samples[0].Line, samples[len(samples)-1].Line)
		return nil
	case noPeak != nil && top.Value > program.MaxRate:
		c.errorf(at, "Invalid series", "The value on line %d is above the limit of %d. Scale the series with peak.", top.Line, program.MaxRate)
		return nil
	case noPeak == nil && peak > 0 && top.Value == 0:
		c.errorf(b.Expr("peak").Range(), "Invalid series", "Every value is 0, so none can be scaled to this peak.")
		return nil
	}
	spacing := usualSpacing(samples)
	played := spacing
	if length > 0 {
		played = time.Duration(math.Round(float64(spacing) / float64(recorded) * float64(length)))
	}
	c.recordings[curve] = recording{spacing: spacing, played: played, start: start, hasPeak: noPeak == nil}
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
