package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/metrics"
)

// This file has the numbers, phrases and table cells that several formats share.

// formatPercent formats a share from 0 to 1. It shows 0% and 100% only for exactly 0 and 1.
func formatPercent(share *float64) string {
	switch {
	case share == nil:
		return "-"
	case *share > 0 && *share < 0.0001:
		return "<0.01%"
	case *share > 0.999 && *share < 1:
		return ">99.9%"
	case *share < 0.01:
		return termfmt.Number(float64(int(*share*1e4+0.5))/100) + "%"
	}
	return termfmt.Number(*share*100) + "%"
}

// formatSeconds formats seconds as a duration, with less precision the longer it is.
func formatSeconds(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	}
	return value.FormatDuration(d)
}

// ExactDuration formats seconds as a duration, to the millisecond.
func ExactDuration(seconds float64) string {
	return value.FormatDuration(time.Duration(math.Round(seconds*1000)) * time.Millisecond)
}

// formatAmount uses an exponent for a number that is tiny, or at least as large as limit.
func formatAmount(v *float64, limit float64) string {
	if v == nil {
		return "-"
	}
	if size := math.Abs(*v); size >= limit || size > 0 && size < 1e-4 {
		return strconv.FormatFloat(*v, 'g', 3, 64)
	}
	return termfmt.Number(*v)
}

// Pluralize returns a count with its noun, such as "1,020 actions".
func Pluralize(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return termfmt.Count(n) + " " + many
}

func abbreviateList(names []string) string {
	const maxListed = 3
	if len(names) <= maxListed+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
}

func oneLine(source string) string { return strings.Join(strings.Fields(source), " ") }

// mapSlice never returns nil, so that an empty result is [] in JSON.
func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, v := range items {
		converted[i] = convert(v)
	}
	return converted
}

// keysByCount returns the keys, most frequent first.
func keysByCount(counts map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

// rowsByName returns a table row for each entry, sorted by name. The first cell is the name.
func rowsByName[F any](entries map[string]F, cells func(F) []string) [][]string {
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		rows = append(rows, append([]string{termfmt.Safe(name)}, cells(entries[name])...))
	}
	return rows
}

// apartName names an action that is counted apart, after its source unless that is the action itself.
func apartName(source, action string) string {
	if source == "action."+action {
		return source
	}
	return source + " " + action
}

// apartActions returns the figures of each action that is counted apart, by its apartName.
func apartActions(sources map[string]metrics.GroupFigures) map[string]metrics.Figures {
	actions := map[string]metrics.Figures{}
	for source, figures := range sources {
		for action, f := range figures.Action {
			actions[apartName(source, action)] = f
		}
	}
	return actions
}

// formatBytes formats a size in decimal units, such as "1.25MB".
func formatBytes(n float64) string {
	units := []string{"B", "kB", "MB", "GB", "TB", "PB"}
	for ; n >= 999.5 && len(units) > 1; n /= 1000 {
		units = units[1:]
	}
	return termfmt.Number(n) + units[0]
}

func bytesHeader(title string) []string {
	return []string{title, "sent", "sent/s", "received", "received/s"}
}

func byteCells(f metrics.Figures) []string {
	cells := func(total *int64, perSecond *float64) []string {
		if total == nil {
			return []string{"-", "-"}
		}
		return []string{formatBytes(float64(*total)), formatBytes(*perSecond)}
	}
	return append(cells(f.Bytes.Sent, f.Bytes.SentPerSecond), cells(f.Bytes.Received, f.Bytes.ReceivedPerSecond)...)
}

// byteRows returns a row for each action whose provider counted its bytes.
func byteRows(actions map[string]metrics.Figures) [][]string {
	counted := maps.Clone(actions)
	maps.DeleteFunc(counted, func(_ string, f metrics.Figures) bool { return f.Bytes == metrics.ByteFigures{} })
	return rowsByName(counted, byteCells)
}

func (r *Report) totalsSummary() string {
	return fmt.Sprintf("%s in %s, %s failed",
		Pluralize(r.Metrics.Count, "action", "actions"), formatSeconds(r.DurationS), termfmt.Count(r.Metrics.Failed))
}

// coverageSummary says how many steps, branches and paths were reached. It is empty if the run recorded no behavior.
func (r *Report) coverageSummary() string {
	c := r.Coverage
	if c.Steps.Total == 0 {
		return ""
	}
	s := fmt.Sprintf("%d of %s", c.Steps.Reached, Pluralize(int64(c.Steps.Total), "step", "steps"))
	if c.Branches.Total > 0 {
		s += fmt.Sprintf(" and %d of %s", c.Branches.Reached, Pluralize(int64(c.Branches.Total), "branch", "branches"))
	}
	if c.Paths == nil || len(c.Paths.OverTime) == 0 {
		return s + " reached"
	}
	paths, lastNew := int64(c.Paths.Distinct), formatSeconds(c.Paths.OverTime[len(c.Paths.OverTime)-1].AtS)
	if c.Paths.Truncated {
		return fmt.Sprintf("%s reached; more than %s distinct paths by %s, where counting stopped",
			s, termfmt.Count(paths), lastNew)
	}
	return fmt.Sprintf("%s reached; %s, the last new one at %s of %s",
		s, Pluralize(paths, "distinct path", "distinct paths"), lastNew, formatSeconds(r.DurationS))
}

func unreachedNames(c metrics.Coverage) []string {
	return append(mapSlice(c.Steps.Never, func(step string) string { return "step " + step }), c.Branches.Never...)
}

func (f *Forecast) header() []string {
	if f.HasTotals {
		return []string{"Forecast", "forecast", "actual", "off by", "basis"}
	}
	return []string{"Forecast", "forecast peak/s", "actual mean/s", "basis"}
}

func (f *Forecast) cells(o ForecastAndActual) []string {
	expected, basis, actual := o.PeakPerSecond, o.PeakBasis, []string{termfmt.Number(o.ActualPerSecond)}
	if f.HasTotals {
		expected, basis, actual = o.Count, o.CountBasis, []string{termfmt.Count(o.ActualCount), "-"}
	}
	if o.OffBy != nil {
		actual[1] = fmt.Sprintf("%+.1f%%", *o.OffBy*100)
	}
	text := "-"
	if expected != nil {
		text = basis.Prefix() + termfmt.Number(*expected)
	}
	return append(append([]string{text}, actual...), strings.ReplaceAll(cmp.Or(string(basis), "not known"), "_", " "))
}
