package report

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// attemptsOf are n attempts of one latency, in milliseconds.
type attemptsOf struct {
	n  int
	ms float64
}

// measured is a run of 10 s that passed, in which the action "buy" always succeeded.
func measured(all ...attemptsOf) Report {
	var latency metrics.Histogram
	for _, some := range all {
		for range some.n {
			latency.Record(time.Duration(some.ms * float64(time.Millisecond)))
		}
	}
	n := latency.Count()
	f := metrics.Figures{Count: n, OK: n, PerSecond: float64(n) / 10, Latency: latency.Distribution()}
	r := Report{Result: state.ResultPassed, Metrics: metrics.Summary{Action: map[string]metrics.Figures{"buy": f}}}
	return r.withOutcomes(0, 0)
}

func steady(n int, ms float64) Report { return measured(attemptsOf{n, ms}) }

// withSlowTail is a run at 50 ms, but for some attempts.
func withSlowTail(n, slow int, ms float64) Report {
	return measured(attemptsOf{n - slow, 50}, attemptsOf{slow, ms})
}

func (r Report) withOutcomes(failed, interrupted int64) Report {
	f := r.Metrics.Action["buy"]
	f.OK, f.Failed, f.Interrupted = f.Count-failed-interrupted, failed, interrupted
	if endedCount(f) > 0 {
		f.ErrorRate = new(float64(failed) / float64(endedCount(f)))
	}
	r.Metrics.Figures, r.Metrics.Action["buy"] = f, f
	return r
}

func (r Report) withResult(result state.Result) Report {
	r.Result, r.Reason = result, "threshold quick did not hold"
	return r
}

func (r Report) withNote(kind NoteKind) Report {
	r.Notes = []Note{{Kind: kind}}
	return r
}

// withRefunds adds a second action, which ran n times.
func (r Report) withRefunds(n int) Report {
	r.Metrics.Action["refund"] = steady(n, 50).Metrics.Figures
	return r
}

func TestWhatCountsAsARegression(t *testing.T) {
	usual := func() Report { return steady(1000, 50) }
	closed := func(r Report) Report { return r.withNote(Uncorrected) }
	for name, c := range map[string]struct {
		a, b Report
		want CompareVerdict
		says string
	}{
		"just the limit":      {steady(1000, 33), steady(1000, 36.3), Passed, "+10%"},
		"over it":             {steady(1000, 100), steady(1000, 110.1), Regressed, "buy (p50, p95, p99)"},
		"faster":              {steady(1000, 100), usual(), Passed, "-50%"},
		"under a millisecond": {steady(1000, 0.5), steady(1000, 1.4), Passed, "+180%"},

		"a fifth of a short run":  {steady(60, 50), withSlowTail(60, 12, 2000), Regressed, "buy (p95, p99)"},
		"a few of a short run":    {steady(60, 50), withSlowTail(60, 4, 2000), Inconclusive, "buy (p95, p99) is worse"},
		"one of a short run":      {steady(60, 50), withSlowTail(60, 1, 2000), Inconclusive, "buy (p99) is worse"},
		"a hiccup in a short run": {steady(60, 50), withSlowTail(60, 1, 120), Passed, "too few samples\n  buy (p95, p99)"},
		"all of a very short run": {steady(5, 50), steady(5, 2000), Regressed, "buy (p50, p95, p99)"},
		"a short baseline":        {steady(100, 50), withSlowTail(1000, 400, 2000), Regressed, "buy (p95, p99)"},
		"one more slow than before": {withSlowTail(200, 10, 900), withSlowTail(200, 11, 900), Inconclusive,
			"buy (p95) is worse"},
		"too few for anything": {steady(19, 50), steady(19, 50), Inconclusive, "no action ended 20 times"},
		"no data":              {measured(), measured(), Inconclusive, "no action ended 20 times"},

		"errors within chance":  {usual().withOutcomes(1, 0), usual().withOutcomes(3, 0), Passed, "+200%"},
		"errors from none":      {usual(), usual().withOutcomes(10, 0), Regressed, "buy (errors)"},
		"errors in a short run": {steady(60, 50), steady(60, 50).withOutcomes(4, 0), Inconclusive, "buy (errors) is"},
		"errors within a limit": {usual().withOutcomes(100, 0), usual().withOutcomes(105, 0), Passed, "+5%"},
		"all failed in both": {
			usual().withOutcomes(1000, 0), usual().withOutcomes(1000, 0), Inconclusive, "never succeeded",
		},
		"unanswered":           {usual(), usual().withOutcomes(0, 900), Regressed, "buy (interrupted)"},
		"a few more cut short": {usual().withOutcomes(0, 4), usual().withOutcomes(0, 9), Passed, "interrupted"},

		"a stopped run": {usual(), usual().withResult(state.ResultStopped), Inconclusive, "run B was stopped"},
		"B failed":      {usual(), usual().withResult(state.ResultFailed), Regressed, "threshold quick"},
		"only A failed": {usual().withResult(state.ResultFailed), usual(), Passed, "same"},
		"both failed": {
			usual().withResult(state.ResultFailed), usual().withResult(state.ResultFailed),
			Inconclusive, "run B failed",
		},

		"an action went":       {usual().withRefunds(10), usual().withRefunds(0), Inconclusive, "never in B"},
		"an action came":       {usual().withRefunds(0), usual().withRefunds(10), Inconclusive, "no baseline"},
		"a new, rare action":   {usual(), usual().withRefunds(1), Inconclusive, "no baseline"},
		"a rare one by chance": {usual().withRefunds(2), usual().withRefunds(0), Passed, "Only in A\n  refund"},

		"closed clients met a stall": {
			closed(steady(9000, 0.2)), steady(6000, 0.2).withNote(UncorrectedStall), Regressed, "buy (rate/s)",
		},
		"closed clients were held up": {closed(usual()), closed(withSlowTail(500, 4, 6000)), Regressed, "buy (rate/s)"},
		"closed throughput collapsed": {closed(usual()), closed(steady(300, 50)), Inconclusive, "buy (rate/s) is"},
		"closed throughput varied":    {closed(steady(9000, 0.2)), closed(steady(6000, 0.3)), Passed, "-33"},
		"fewer arrivals got that far": {usual(), steady(600, 50), Inconclusive, "buy (rate/s) is"},
		"a count within chance":       {steady(40, 50), steady(25, 50), Passed, "-37"},
	} {
		got := Compare(c.a, c.b, new(0.1))
		if text := got.Text(false); got.Result != c.want || !strings.Contains(text, c.says) {
			t.Errorf("%s: want %s and %q, got:\n%s", name, c.want, c.says, text)
		}
		if unjudged := Compare(c.a, c.b, nil); unjudged.Result != "" || unjudged.Actions["buy"].P95.Verdict != "" {
			t.Errorf("%s was judged without a limit", name)
		}
	}
}

func TestLikeRunsPass(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	run := func(n int, medianMs float64) Report {
		all := make([]attemptsOf, n)
		for i := range all {
			all[i] = attemptsOf{1, medianMs * math.Exp(0.25*random.NormFloat64())}
		}
		return measured(all...)
	}
	const pairs = 100
	for _, n := range []int{20, 60, 199, 200, 1000} {
		for _, medianMs := range []float64{1, 50, 2000} {
			passed := 0
			for range pairs {
				if Compare(run(n, medianMs), run(n, medianMs), new(0.5)).Result == Passed {
					passed++
				}
			}
			if passed < pairs-1 {
				t.Errorf("%d of %d pairs passed, with %d attempts around %v ms", passed, pairs, n, medianMs)
			}
		}
	}
}

func TestFishersTest(t *testing.T) {
	for _, c := range []struct {
		a, b proportion
		want float64
	}{
		{proportion{0, 4}, proportion{4, 4}, 1.0 / 70},
		{proportion{1, 4}, proportion{3, 4}, 17.0 / 70},
		{proportion{0, 999}, proportion{1, 1}, 0.001},
		// Two standard errors apart, where the normal distribution is near enough.
		{proportion{50_000_000, 100_000_000}, proportion{50_014_142, 100_000_000}, 0.02275},
	} {
		if got := fisherPValue(c.a, c.b); math.Abs(got/c.want-1) > 1e-3 {
			t.Errorf("from %v to %v: got %v, want %v", c.a, c.b, got, c.want)
		}
	}
}

func TestOutsideTextIsNoFormulaOrMarkup(t *testing.T) {
	got := []string{
		textCell("=cmd()"), textCell(" @sum"), textCell("\t-1"), textCell("a=b"), inlineCode("a``b`"),
		escapeSentence("ask @all"), escapeSentence("it broke at 3s"),
	}
	want := []string{"'=cmd()", "' @sum", `\t-1`, "a=b", "``` a``b` ```", "`ask @all`", "it broke at 3s"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJUnitPassesNoRunThatIsIncomplete(t *testing.T) {
	for result, want := range map[state.Result]string{
		state.ResultPassed: `failures="0" errors="0"`, state.ResultFailed: `failures="1" errors="0"`,
		state.ResultStopped: `failures="0" errors="1"`, state.ResultRunning: `failures="0" errors="1"`,
	} {
		var out strings.Builder
		if err := (Report{Result: result}).JUnit(&out); err != nil || strings.Count(out.String(), want) != 2 {
			t.Errorf("%s: want %s in the document and in its suite, got %v\n%s", result, want, err, &out)
		}
	}
}
