package verdict

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
)

func failAttempts(s *metrics.Series, n int, kind string) {
	for range n {
		s.Failed++
		s.RecordError(kind, "", time.Second)
	}
}

// notPassed names the thresholds that did not pass.
func (p *twoPopulations) notPassed(t *testing.T, blocks string) string {
	t.Helper()
	var names []string
	for _, j := range p.judge(t, blocks) {
		names = append(names, j.Name)
	}
	return strings.Join(names, " ")
}

func customErrors(condition string) string {
	return "threshold \"errors\" {\ncondition = " + condition + "\n}"
}

func TestCustomErrorsExcusesOnlyWhatItReads(t *testing.T) {
	const excused, held = "", "errors sessions"
	for condition, want := range map[string]string{
		`metrics.error_rate < 0.5`:                                              excused,
		`metrics.failed < 500`:                                                  excused,
		`metrics.ok > 0`:                                                        excused,
		`metrics.action.work.error_rate < 0.5`:                                  excused,
		`metrics.population.small.action.work.failed < 500`:                     excused,
		`metrics.errors.status_4xx < 500`:                                       excused,
		`lookup(metrics.errors, "status_429", 0) < 500`:                         excused,
		`sum(values(metrics.errors)) < 500`:                                     excused,
		`metrics.errors.status_5xx == 0`:                                        held,
		`metrics.errors.status_404 == 0`:                                        held,
		`metrics.population.large.error_rate < 0.5`:                             held,
		`metrics.action.rare.count == 0`:                                        held,
		`metrics.sessions.started > 0`:                                          held,
		"metrics.errors.status_5xx == 0\nuntil = \"10s\"":                       held,
		`alltrue([for a in metrics.action : a.failed < 500])`:                   excused,
		`alltrue([for a in metrics.action : a.skipped == 0])`:                   held,
		`max(values(metrics.action)[*].failed...) < 500`:                        excused,
		`alltrue([for a in values(metrics.action) : a.count >= 0])`:             held,
		`length([for a in metrics.action : a if a.failed > 500]) == 0`:          excused,
		`alltrue([for name in ["work"] : metrics.action[name].failed < 500])`:   excused,
		`alltrue([for k, a in metrics.action : a.failed < 500 if k == "rare"])`: held,
		`alltrue([for k, n in metrics.errors : n < 5 if k == "timeout"])`:       held,
	} {
		p := healthyPair()
		failAttempts(p.action, 100, "status_429")
		p.failSessions(100, metrics.ActionFailed("work"))
		if got := p.notPassed(t, customErrors(condition)); got != want {
			t.Errorf("%s: %q did not pass, want %q", condition, got, want)
		}
	}
}

func TestTheBuiltInRulesHoldForUnreadFailures(t *testing.T) {
	rare := metrics.Key{Population: "small", Action: "rare"}
	for name, c := range map[string]struct {
		change func(*twoPopulations)
		want   string
	}{
		"a few timeouts": {func(p *twoPopulations) { failAttempts(p.action, 5, "timeout") }, ""},
		"many timeouts":  {func(p *twoPopulations) { failAttempts(p.action, 50, "timeout") }, "errors"},
		"a rare action never works": {func(p *twoPopulations) {
			failAttempts(p.totals.Metrics.Series(rare), 2, "timeout")
		}, "errors"},
		"time lost to failures that are read": {func(p *twoPopulations) {
			failAttempts(p.action, 1, "timeout")
			p.action.Service.Record(time.Second)
			p.sessions.Failing = 300
		}, ""},
		"time lost to a hang": {func(p *twoPopulations) {
			failAttempts(p.action, 10, "unanswered")
			p.action.Service.Record(30 * time.Second)
			p.sessions.Failing = 300
		}, "errors"},
		"sessions cut off": {func(p *twoPopulations) {
			failAttempts(p.action, 11, "unanswered")
			p.sessions.Completed, p.sessions.Interrupted = 989, 11
		}, "sessions"},
		"starts that failed as allowed": {func(p *twoPopulations) { p.sessions.FailedStarts = 100 }, ""},
	} {
		p := healthyPair()
		failAttempts(p.action, 200, "status_429")
		c.change(p)
		if got := p.notPassed(t, customErrors("metrics.errors.status_429 < 500")); got != c.want {
			t.Errorf("%s: %q did not pass, want %q", name, got, c.want)
		}
	}
}

func TestSessionsThatWereCutOffUnansweredHaveFailed(t *testing.T) {
	for _, c := range []struct {
		cutOff       int
		blocks, want string
	}{
		{10, "", ""},
		{50, "", "sessions"},
		{50, customErrors("metrics.error_rate < 0.5"), ""},
		{1000, customErrors("metrics.error_rate < 0.5"), "sessions"},
	} {
		p := healthyPair()
		p.action.OK = 100_000
		failAttempts(p.action, c.cutOff, "unanswered")
		p.sessions.Completed, p.sessions.Interrupted = int64(1000-c.cutOff), int64(c.cutOff)
		if got := p.notPassed(t, c.blocks); got != c.want {
			t.Errorf("%+v: %q did not pass", c, got)
		}
	}
}

func TestASharedClientMayNotFailMostOfTheTime(t *testing.T) {
	for _, c := range []struct {
		owner        string
		ok, failed   int
		blocks, want string
	}{
		{"client.auth", 0, 6, "", "errors"},
		{"client.auth", 2, 4, "", "errors"},
		{"client.auth", 5, 1, "", ""},
		{"client.auth", 1, 1, "", ""},
		{"guardrail.up", 0, 2, "", ""},
		{"client.auth", 0, 6, customErrors("metrics.error_rate < 0.5"), "errors"},
		{"client.auth", 0, 6, customErrors("alltrue([for c in metrics.apart : c.failed < 9])"), ""},
	} {
		p := healthyPair()
		p.totals.Metrics.Series(metrics.Key{Auxiliary: c.owner, Action: "work"}).OK = 100
		refresh := p.totals.Metrics.Series(metrics.Key{Auxiliary: c.owner, Action: "rare"})
		refresh.OK = int64(c.ok)
		failAttempts(refresh, c.failed, "status_500")
		if got := p.notPassed(t, c.blocks); got != c.want {
			t.Errorf("%+v: %q did not pass", c, got)
		}
	}
}
