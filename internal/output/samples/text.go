package samples

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// These say how many samples an overview has, and how many stand under a summary.
const (
	slowestInOverview                   = 10
	slowestInSummary, failuresInSummary = 2, 3
)

// Style says how samples are written for a terminal.
type Style struct {
	termfmt.Palette
	// Zone is the time zone of the times.
	Zone *time.Location
}

// Text returns every sample of the listing.
func (l Listing) Text(style Style) string {
	w := writer{Style: style, private: true}
	w.section("", l.Samples)
	w.noteSealed(l.Samples)
	return w.String()
}

// Overview returns the slowest samples, and the first and the latest of each action's kinds of error.
func (l Listing) Overview(style Style) string {
	w := writer{Style: style, private: true}
	first, latest := firstAndLatest(l.Samples)
	failures := slices.Concat(first, latest)
	slices.SortStableFunc(failures, func(a, b Sample) int { return a.At.Compare(b.At) })
	slow := slowestTimed(l.Samples, slowestInOverview)
	w.section("Slowest", slow)
	if !slices.ContainsFunc(slow, func(s Sample) bool { return s.TraceSampled }) {
		traced := slices.DeleteFunc(slices.Clone(l.Samples), func(s Sample) bool { return !s.TraceSampled })
		w.section("Slowest in a sampled trace", slowestTimed(traced, 1))
	}
	w.section("Failures: the first and the latest of each kind", failures)
	w.noteSealed(slices.Concat(slow, failures))
	if len(l.Samples) > len(slow) {
		w.line(w.Faint(fmt.Sprintf("%s samples are kept. List more with -slowest N, -failed or -json.",
			termfmt.Count(int64(len(l.Samples))))))
	}
	return w.String()
}

// BelongUnder reports whether a report's summary is to be followed by samples.
func BelongUnder(r report.Report) bool { return r.Result == state.ResultFailed || len(r.Breaches) > 0 }

// ForSummary returns a few samples to stand under the summary of a run that went wrong, or "". A summary is passed
// around, so they have no reply and no query.
func (l Listing) ForSummary(style Style) string {
	w := writer{Style: style}
	first, _ := firstAndLatest(l.Samples)
	first = first[:min(len(first), failuresInSummary)]
	w.section("First failures", first)
	isLeftOut := func(s Sample) bool { return s.Apart || slices.Contains(first, s) }
	w.section("Slowest", slowestTimed(slices.DeleteFunc(slices.Clone(l.Samples), isLeftOut), slowestInSummary))
	if w.Len() == 0 {
		return ""
	}
	w.line(w.Faint("`simload samples " + l.Run + "` has more, with the replies."))
	return "\n" + w.String()
}

func slowestTimed(samples []Sample, n int) []Sample {
	return slices.DeleteFunc(slowest(samples, n), func(s Sample) bool { return s.LatencyMs == nil })
}

// firstAndLatest returns the first failure of each action and kind, and the latest if there is another. The samples
// must be in the order of time.
func firstAndLatest(samples []Sample) (first, latest []Sample) {
	type cause struct{ action, kind string }
	var causes []cause
	byCause := map[cause][]Sample{}
	for _, s := range samples {
		if !s.failed {
			continue
		}
		c := cause{s.Action, *s.Error}
		if byCause[c] == nil {
			causes = append(causes, c)
		}
		byCause[c] = append(byCause[c], s)
	}
	for _, c := range causes {
		first = append(first, byCause[c][0])
		if last := len(byCause[c]) - 1; last > 0 {
			latest = append(latest, byCause[c][last])
		}
	}
	return first, latest
}

type writer struct {
	strings.Builder
	Style
	// private allows replies and queries.
	private bool
}

func (w *writer) line(text string) { w.WriteString(text + "\n") }

// detail writes an indented line of the parts that are not empty, if there are any.
func (w *writer) detail(separator string, parts ...string) {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	if len(parts) > 0 {
		w.line("    " + termfmt.Safe(strings.Join(parts, separator)))
	}
}

func (w *writer) section(title string, samples []Sample) {
	if len(samples) == 0 {
		return
	}
	if title != "" {
		w.line(w.Bold(title))
	}
	for _, s := range samples {
		w.sample(s)
	}
	w.line("")
}

func (w *writer) sample(s Sample) {
	head := []string{s.At.In(w.Zone).Format("2006-01-02 15:04:05.000 MST"), termfmt.Safe(s.Action)}
	if s.LatencyMs != nil {
		head = append(head, w.Bold(termfmt.Millis(s.LatencyMs)))
	}
	w.line("  " + strings.Join(append(head, w.result(s)), "  "))
	address := orZero(s.URL)
	if !w.private {
		address, _, _ = strings.Cut(address, "?")
	}
	w.detail(" ", orZero(s.Method), address)
	w.detail(", ", labelled("request id", s.RequestID), sender(s), labelled("route", s.Route))
	if s.TraceSampled {
		w.detail("", labelled("trace", cmp.Or(s.Link, s.TraceID)))
	} else if s.TraceID != nil {
		w.detail(" ", "trace", *s.TraceID, "(not sampled)")
	}
	w.detail("", orZero(s.Message))
	if reply := strings.Join(strings.Fields(orZero(s.Reply)), " "); w.private && reply != "" {
		w.detail(" ", "<", reply)
	}
}

func (w *writer) result(s Sample) string {
	status := ""
	if s.Status != nil {
		status = strconv.Itoa(*s.Status)
	}
	switch {
	case s.OK:
		return cmp.Or(status, "ok")
	case !s.failed:
		return w.Warn(*s.Error)
	case status == "" || strings.HasPrefix(*s.Error, "status_"):
		return w.Bad(termfmt.Safe(*s.Error))
	}
	return status + "  " + w.Bad(termfmt.Safe(*s.Error))
}

func sender(s Sample) string {
	if name, _, _ := strings.Cut(s.Population, "["); strings.Contains(name, ".") {
		return s.Population // a shared client, a probe or a pool
	}
	return fmt.Sprintf("population.%s, client %d, session %d", s.Population, s.Client, s.Session)
}

func labelled(label string, text *string) string {
	if text == nil {
		return ""
	}
	return label + " " + *text
}

func (w *writer) noteSealed(samples []Sample) {
	if slices.ContainsFunc(samples, func(s Sample) bool { return s.Sealed }) {
		w.line(w.Warn("URLs and replies are left out, since they are sealed and no key here opens them."))
	}
}
