package forecast

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/state"
)

// trackerKinds each give a configuration for a number of times the producers, and of times the takers.
var trackerKinds = map[string]func(producers, takers int) tracker{
	"idle takers": func(p, t int) tracker {
		return tracker{developers: arrivals(4 * p), reviewers: clients(10 * t), bots: clients(2 * t)}
	},
	"busy takers": func(p, t int) tracker {
		return tracker{developers: arrivals(8 * p), reviewers: clients(3 * t), bots: clients(2 * t)}
	},
	"takers at their limit": func(p, t int) tracker {
		return tracker{developers: arrivals(7 * p), reviewers: clients(4 * t), think: `exponential("500ms")`}
	},
	"a slow end of a chain": func(p, t int) tracker {
		return tracker{developers: arrivals(12 * p), reviewers: clients(12 * t), bots: clients(t), apart: true}
	},
	"paced takers": func(p, t int) tracker {
		return tracker{developers: arrivals(4 * p), reviewers: clients(6*t) + `pace = "1s"`, apart: true}
	},
	"open takers": func(p, t int) tracker {
		return tracker{developers: arrivals(4 * p), reviewers: arrivals(6 * t), bots: clients(4 * t)}
	},
	"closed producers": func(p, t int) tracker {
		return tracker{
			developers: clients(4 * p), reviewers: clients(3 * t),
			edits: []string{"# develop", `think = uniform("500ms", "1500ms")`},
		}
	},
	"rival takers": func(p, t int) tracker {
		return tracker{
			developers: arrivals(8 * p), reviewers: clients(4 * t),
			more: populationBlock("skimmers", "skim", "clients = 1"),
		}
	},
	"a burst that is worked off": func(p, t int) tracker {
		curve := fmt.Sprintf(`curve "burst" { stages = [{ to = %d, over = "10s" }, { to = 0, over = "10s" }] }`, 30*p)
		return tracker{
			developers: "arrivals = curve.burst", reviewers: clients(4 * t), apart: true,
			edits: []string{`queue "merges"`, curve + "\n" + `queue "merges"`},
		}
	},
	"a small queue": func(p, t int) tracker {
		return tracker{
			developers: arrivals(6*p) + `spacing = "poisson"`, reviewers: clients(5 * t), capacity: 3,
			think: `exponential("500ms")`,
		}
	},
	"some put nothing": func(p, t int) tracker {
		return tracker{
			developers: arrivals(12 * p), reviewers: clients(4 * t),
			edits: []string{"issues = self.id", "issues = self.id % 3 == 0 ? self.id : null"},
		}
	},
	"the value decides": func(p, t int) tracker {
		return tracker{
			developers: arrivals(6 * p), reviewers: clients(5 * t), bots: clients(2 * t),
			edits: []string{"percent = 50", "when = state.size > 0"},
		}
	},
	"a late put": func(p, t int) tracker {
		return tracker{
			developers: arrivals(5 * p), reviewers: clients(10 * t),
			edits: []string{`step "file" {`, "step \"write\" {\nthink = \"10s\"\nnext = step.file\n}\nstep \"file\" {"},
		}
	},
	"several takes in a session": func(p, t int) tracker {
		return tracker{
			developers: arrivals(8 * p), reviewers: clients(4 * t),
			edits: []string{"action.review, action.approve", "action.review, action.review, action.approve"},
		}
	},
	"a fixed number of sessions": func(p, t int) tracker {
		return tracker{developers: arrivals(5 * p), reviewers: clients(5*t) + "total_sessions = 200", apart: true}
	},
}

func arrivals(n int) string { return fmt.Sprintf("arrivals = %d\n", n) }

func clients(n int) string { return fmt.Sprintf("clients = %d\n", n) }

// accuracy collects the relative errors of counts, by the evidence that the forecast had and then by their basis.
type accuracy struct {
	errors        map[string][]float64
	counts, given map[string]int
}

// check compares the forecast of each action after the first queue with what was played.
func (a *accuracy) check(t *testing.T, evidence string, inputs []Input, played []rehearsal.RunResult) {
	t.Helper()
	for i, result := range ComputeTogether(inputs) {
		run := played[i]
		summary := run.Metrics.Summarize(run.Run.Elapsed, run.Run.Declared)
		for name, e := range result.Figures.Action {
			if name == "file" {
				continue
			}
			a.counts[evidence]++
			if e.Count == nil {
				t.Logf("%s: no count of %s: %q", evidence, name, result.Figures.Notes)
				continue
			}
			actual := float64(summary.Action[name].Count)
			allowed := 0.2 * actual
			if e.CountBasis == state.Exact {
				allowed = 0.02*actual + 2.5*math.Sqrt(actual) // a run scatters around an expectation
			}
			if math.Abs(*e.Count-actual) > allowed {
				t.Errorf("%s: %s is %s, and %v were sent", evidence, name, show(e.Count, e.CountBasis), actual)
			}
			key := evidence + ", " + string(e.CountBasis)
			a.given[evidence]++
			a.errors[key] = append(a.errors[key], math.Abs(*e.Count/actual-1))
		}
		notes := strings.Join(result.Figures.Notes, " ")
		for name, q := range summary.Queue {
			willFill, mayFill := strings.Contains(notes, name+" will be full"), strings.Contains(notes, name+" may fill")
			isKnown := !strings.Contains(notes, "are not estimated")
			if willFill && q.Put > 0 && q.Dropped == 0 || q.Dropped > q.Put/100 && !willFill && !mayFill && isKnown {
				t.Errorf("%s: queue.%s dropped %d values, and the notes are %q", evidence, name, q.Dropped, notes)
			}
		}
	}
}

// With -v, the test prints the errors that docs/forecast.md gives.
func TestForecastsThroughQueuesAgreeWithTheEngine(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	a := accuracy{map[string][]float64{}, map[string]int{}, map[string]int{}}
	for name, kind := range trackerKinds {
		at := func(producers, takers int) tracker {
			c := kind(producers, takers)
			c.mock = `latency = lognormal("15ms", 0.5)`
			return c
		}
		past := afterPlaying(at(1, 1).compile(t), at(1, 1).compile(t))
		for _, times := range [][2]int{{1, 1}, {2, 1}, {1, 2}} {
			t.Run(fmt.Sprint(name, times), func(t *testing.T) {
				sims := at(times[0], times[1]).compile(t)
				played, inputs := playTogether(sims, 7), inputsOf(sims)
				a.check(t, "the files alone", inputsOf(withoutMocks(sims)), played)
				a.check(t, "mocks", inputs, played)
				for i := range inputs {
					inputs[i].Past = past[i].Past
				}
				a.check(t, "a last run", inputs, played)
			})
		}
	}
	for key, errors := range a.errors {
		slices.Sort(errors)
		t.Logf("%s: %d counts, off by %.1f%% at the median and %.1f%% at most",
			key, len(errors), 100*errors[len(errors)/2], 100*errors[len(errors)-1])
	}
	// A forecast that gave no figures would have no errors.
	for evidence, least := range map[string]float64{"the files alone": 0.3, "mocks": 0.8, "a last run": 0.8} {
		t.Logf("%s: %d of %d counts were given", evidence, a.given[evidence], a.counts[evidence])
		if float64(a.given[evidence]) < least*float64(a.counts[evidence]) {
			t.Errorf("with %s, under %.0f%% of the counts were given", evidence, 100*least)
		}
	}
}
