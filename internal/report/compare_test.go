package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
)

// measured is a run of one action, whose median is 10 ms.
func measured(count, failed int64, p95 float64) Report {
	f := metrics.Figures{Count: count, OK: count - failed, Failed: failed}
	if count > 0 {
		f.ErrorRate = new(float64(failed) / float64(count))
		f.Latency = metrics.Distribution{P50: new(10.0), P95: &p95, P99: &p95}
	}
	return Report{Result: model.ResultPassed, Metrics: metrics.Summary{Figures: f, Action: map[string]metrics.Figures{"buy": f}}}
}

func TestWhatCountsAsARegression(t *testing.T) {
	stopped := measured(1000, 0, 100)
	stopped.Result = model.ResultStopped
	for name, c := range map[string]struct {
		a, b Report
		want Finding
		says string
	}{
		"just the limit":        {measured(1000, 0, 33), measured(1000, 0, 36.3), Passed, "+10%"},
		"over it":               {measured(1000, 0, 100), measured(1000, 0, 110.1), Regressed, "buy (p95, p99)"},
		"faster":                {measured(1000, 0, 100), measured(1000, 0, 50), Passed, "-50%"},
		"under a millisecond":   {measured(1000, 0, 0.5), measured(1000, 0, 1.4), Passed, "+180%"},
		"enough for p95":        {measured(200, 0, 100), measured(1000, 0, 200), Regressed, "buy (p95)"},
		"too few for the tail":  {measured(199, 0, 100), measured(1000, 0, 200), Passed, "too few samples\n  buy (p95, p99)"},
		"too few for anything":  {measured(19, 0, 100), measured(19, 19, 900), Inconclusive, "no action ended 20 times"},
		"no data":               {measured(0, 0, 0), measured(0, 0, 0), Inconclusive, "no action ended 20 times"},
		"an action went":        {measured(1000, 0, 100), measured(0, 0, 0), Inconclusive, "Only in A\n  buy"},
		"an action came":        {measured(0, 0, 0), measured(1000, 0, 100), Inconclusive, "Only in B\n  buy"},
		"errors within chance":  {measured(1000, 1, 100), measured(1000, 3, 100), Passed, "+200%"},
		"errors from none":      {measured(1000, 0, 100), measured(1000, 10, 100), Regressed, "buy (errors)"},
		"errors within a limit": {measured(1e6, 1e5, 100), measured(1e6, 1.05e5, 100), Passed, "+5%"},
		"all failed in both":    {measured(1000, 1000, 100), measured(1000, 1000, 100), Passed, "100%"},
		"a stopped run":         {measured(1000, 0, 100), stopped, Inconclusive, "run B was stopped"},
	} {
		got := Compare(c.a, c.b, new(0.1))
		if text := got.Text(false); got.Result != c.want || !strings.Contains(text, c.says) {
			t.Errorf("%s: want %s and %q, got:\n%s", name, c.want, c.says, text)
		}
		if unjudged := Compare(c.a, c.b, nil); unjudged.Result != "" || unjudged.Actions["buy"].P95.Finding != "" {
			t.Errorf("%s was judged without a limit", name)
		}
	}
}

func TestOutsideTextIsNoFormulaOrMarkup(t *testing.T) {
	got := []string{textCell("=cmd()"), textCell(" @sum"), textCell("\t-1"), textCell("a=b"), code("a``b`"), prose("ask @all"), prose("it broke at 3s")}
	want := []string{"'=cmd()", "' @sum", `\t-1`, "a=b", "``` a``b` ```", "`ask @all`", "it broke at 3s"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJUnitPassesNoRunThatIsIncomplete(t *testing.T) {
	for result, want := range map[model.Result]string{
		model.ResultPassed: `failures="0" errors="0"`, model.ResultFailed: `failures="1" errors="0"`,
		model.ResultStopped: `failures="0" errors="1"`, model.ResultRunning: `failures="0" errors="1"`,
	} {
		var out strings.Builder
		if err := (Report{Result: result}).JUnit(&out); err != nil || strings.Count(out.String(), want) != 2 {
			t.Errorf("%s: want %s in the document and in its suite, got %v\n%s", result, want, err, &out)
		}
	}
}
