package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// withInvariants has two clients that each do a list once a second for 5 s.
func withInvariants(client, do string) string {
	return fmt.Sprintf(`
		client "c" {
			state     = { n = 0, token = "first-secret", echo = "is first-secret" }
			sensitive = ["token"]
			%s
		}
		action "http_request" "read" {
			path = "/"
			set  = { n = result.json.n, token = "second-secret", echo = result.json.echo }
		}
		action "http_request" "listen" {
			path = "/"
			on_message { set = { n = -result.index } }
		}
		action "simload_set" "up" { set = { n = state.n + 1 } }
		action "simload_set" "down" { set = { n = state.n - 1 } }
		behavior "b" {
			client = client.c
			step "s" {
				do    = [%s]
				think = "1s"
			}
		}
		simulation "s" {
			duration = "5s"
			population "p" {
				behaviors  = { b = 1 }
				clients    = 2
				spawn_rate = 1000
			}
		}`, client, do)
}

const rises = `invariant "rises" { always = state.n >= previous.n }` + "\n"

func drops(r request) answer {
	if r.action == "listen" {
		return words(300*ms, "a", "b")
	}
	return answer{after: ms, result: `{"json":{"n":-1,"echo":"is second-secret"}}`}
}

func (w *world) findings() []state.InvariantResult {
	w.finish()
	return w.totals.Metrics.InvariantResults(w.declared.Invariants)
}

func TestAlwaysIsJudgedWhoeverSets(t *testing.T) {
	for _, c := range []struct {
		client, do, action string
		violated           int64
	}{
		{"", "action.up", "", 0},
		{"", "action.up, action.down", "down", 10},
		{"", "action.read", "read", 2},
		{"", "action.listen", "listen", 8},
		{"on_stop = [action.down]", "action.up", "down", 2},
		{"background \"g\" {\n every = \"1s\"\n do = [action.read]\n}", "", "read", 2},
	} {
		f := start(t, withInvariants(rises+c.client, c.do), drops).findings()[0]
		equal(t, "violations of "+c.client+c.do, f.Violated, c.violated)
		equal(t, "checks", f.Checked, f.Held+f.Violated)
		equal(t, "passed", f.Verdict == state.Passed, c.violated == 0)
		equal(t, "those kept", int64(len(f.Violations)), min(c.violated, metrics.MaxViolations))
		for _, v := range f.Violations {
			equal(t, "the action", v.Action, c.action)
		}
	}
}

func TestAViolationShowsItsClientWithoutSecrets(t *testing.T) {
	const readsEcho = `invariant "rises" { always = state.n >= previous.n || state.echo == "" }`
	v := start(t, withInvariants(readsEcho, "action.read"), drops).findings()[0].Violations[1]
	equal(t, "who", fmt.Sprint(v.Population, v.ClientID, v.Session, v.Seed), "p1 0 1")
	same(t, "state", v.State,
		state.ValueChange{Name: "echo", Before: `"is (sensitive)"`, After: `"is (sensitive)"`, Changed: true},
		state.ValueChange{Name: "n", Before: "0", After: "-1", Changed: true},
		state.ValueChange{Name: "token", Before: redact.Masked, After: redact.Masked, Changed: true})
}

func TestSometimesNeedsOneTruthAndNoError(t *testing.T) {
	for condition, want := range map[string]state.Verdict{
		"state.n == 3 && self.id == 1":      state.Passed,
		"state.n == 30":                     state.Failed,
		"state.n > 1 ? true : state.n.part": state.Failed,
		"state.n":                           state.Failed,
	} {
		f := start(t, withInvariants(`invariant "i" { sometimes = `+condition+" }", "action.up"), drops).findings()[0]
		equal(t, condition, f.Verdict, want)
		if strings.HasSuffix(condition, "part") {
			equal(t, "the error names the cause", strings.Contains(f.Violations[0].Error, `no attribute "part"`), true)
		}
	}
}

func TestAChangedInvariantTakesOverInPlace(t *testing.T) {
	w := start(t, withInvariants(`invariant "i" { always = state.n < 2 }
		invariant "removed" { sometimes = state.n < 0 }
		invariant "was_true" { sometimes = state.n == 1 }`, "action.up"), drops)
	w.until(1500 * ms)
	w.update(simulation(t, withInvariants(`invariant "i" { always = state.n > 2 }
		invariant "was_true" { sometimes = state.n == 1 }`, "action.up")))
	all := w.findings()
	equal(t, "invariants", len(all), 2)
	same(t, "checks and violations", []int64{all[0].Checked, all[0].Violated}, 10, 2)
	same(t, "conditions", []string{all[0].Violations[0].Condition, all[0].Condition}, "state.n < 2", "state.n > 2")
	equal(t, "what came true before the apply", all[1].Verdict, state.Passed)
}

func TestASharedClientIsJudgedForEveryRunThatReadsIt(t *testing.T) {
	source := withInvariants(`invariant "reads" { always = client.s.state.n > 0 }`, "action.up") + `
		client "s" {
			shared   = true
			state    = { n = 0 }
			on_start = [action.up]
			on_stop  = [action.down]
			invariant "started" { sometimes = state.n == 1 }
			` + rises + "}"
	w := start(t, source, drops)
	w.until(time.Second)
	w.engine.Prepare(w.now, "later", 1, w.bind(simulation(t, source)))
	later := w.engine.findRun("later").metrics.InvariantResults(w.declared.Invariants)
	equal(t, "what was true before the run came", later[2].Verdict, state.Passed)

	all := start(t, source, drops).findings()
	same(t, "verdicts", []state.Verdict{all[0].Verdict, all[1].Verdict, all[2].Verdict}, state.Passed, state.Failed,
		state.Passed)
}

// coins is a behavior of steps that each toss a coin, and that loops at its end.
func coins(steps, tossed int) string {
	source := `behavior "b" {` + "\n"
	for i := range steps {
		percent := 0
		if i >= steps-tossed {
			percent = 50
		}
		source += fmt.Sprintf("step \"s%d\" {\n branch {\n percent = %d\n to = step.s%d\n}\n next = step.s%[3]d\n}\n", i,
			percent, i+1)
	}
	return source + fmt.Sprintf("step \"s%d\" {\n think = \"1ms\"\n branch {\n percent = 50\n to = step.s%[1]d\n}\n}\n}",
		steps)
}

func TestPathsAreSetsOfEdges(t *testing.T) {
	// Three coins, and a loop that is taken or not. Forty steps need more than one word.
	for _, steps := range []int{3, 40} {
		w := start(t, arrivals(500, coins(steps, 3)), drops)
		w.finish()
		c := w.totals.Metrics.Coverage(w.declared)
		equal(t, "paths", c.Paths.Distinct, 16)
		equal(t, "the bound was met", c.Paths.Truncated, false)
		same(t, "steps", []int{c.Steps.Reached, c.Steps.Total}, steps+1, steps+1)
		same(t, "branches", []int{c.Branches.Total, len(c.Branches.Never)}, 2*steps+2, steps-3)
	}
	w := start(t, arrivals(3000, coins(16, 16)), drops)
	w.finish()
	p := w.totals.Metrics.Coverage(w.declared).Paths
	equal(t, "the bound was met", p.Truncated, true)
	equal(t, "paths held", len(p.OverTime) <= 100 && p.Distinct == metrics.MaxPaths, true)
}

func TestAClientBeginsEachSessionOnAFreshPath(t *testing.T) {
	w := start(t, coins(40, 2)+`
		simulation "s" {
			duration = "1s"
			population "p" {
				behaviors = { b = 1 }
				clients   = 1
			}
		}`, drops)
	w.finish()
	equal(t, "paths", w.totals.Metrics.Coverage(w.declared).Paths.Distinct, 8)
}
