package rehearsal

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

// Developers file ten issues a second for 30 s, and a reviewer needs about half a second for each.
const trackerSource = `
provider "http" { base_url = "http://127.0.0.1:1" }
queue "issues" { capacity = 1000 }
client "reviewer" {
  state = { last = -1 }
  # invariant
}
action "http_request" "file" {
  path = "/"
  put  = { issues = self.id }
}
action "http_request" "review" {
  path = "/"
  take = { issue = queue.issues }
  set  = { last = let.issue }
  mock { latency = uniform("400ms", "600ms") }
}
behavior "develop" {
  step "s" { do = [action.file] }
}
behavior "review" {
  client = client.reviewer
  step "s" { do = [action.review] }
}
simulation "developers" {
  duration = "30s"
  population "p" {
    behaviors = { develop = 1 }
    arrivals  = 10
  }
  # in developers
}
simulation "reviewers" {
  duration = "40s"
  population "p" {
    behaviors = { review = 1 }
    clients   = 10
  }
  # in reviewers
}
simulation "unrelated" {
  population "p" {
    behaviors = { idle = 1 }
    clients   = 1
  }
}
behavior "idle" {
  step "s" { think = "1s" }
}`

// tracker returns a simulation and the options that add its partner. edits are pairs of old and new text.
func tracker(t *testing.T, name string, edits ...string) (*program.Simulation, Options) {
	t.Helper()
	p := compiletest.Program(t, strings.NewReplacer(edits...).Replace(trackerSource))
	return p.Simulation(name), Options{Seed: 1, Partners: p.Partners(p.Simulation(name))}
}

func runOf(r Result, simulation string) RunResult {
	runs := r.Runs()
	return runs[slices.IndexFunc(runs, func(run RunResult) bool { return run.Simulation.Name == simulation })]
}

func thresholdOf(run RunResult, name string) state.ThresholdResult {
	all := run.Run.Thresholds
	return all[slices.IndexFunc(all, func(t state.ThresholdResult) bool { return t.Name == name })]
}

func TestSimulationsThatShareAQueueArePlayedTogether(t *testing.T) {
	t.Parallel()
	r := Run(tracker(t, "reviewers"))
	equal(t, "partners", len(r.Partners), 1)
	reviewers, developers := summary(r), summary(Result{RunResult: r.Partners[0]})
	for _, run := range r.Runs() {
		equal(t, run.Run.Reason, run.Run.Result, state.ResultPassed)
	}
	q := reviewers.Queue["issues"]
	equal(t, "put", developers.Queue["issues"].Put, 300)
	equal(t, "taken and left", [3]int64{q.Taken, reviewers.Count, q.Left}, [3]int64{300, 300, 0})
	between(t, "the longest wait", *q.Wait.Max, 9000, 11_000)
	between(t, "the longest latency", *reviewers.Latency.Max, 400, 601)
}

func TestARehearsalOfQueuesIsTheSameWhicheverSimulationIsNamed(t *testing.T) {
	t.Parallel()
	text := func(name string, seed int64) string {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		sim, o := tracker(t, name, "clients   = 10", "clients = 4")
		o.Seed, o.Observe = seed, func(e trace.Event) { _ = encoder.Encode(NewTraceLine(e)) }
		r := Run(sim, o)
		for _, name := range []string{"developers", "reviewers"} {
			_ = encoder.Encode([]any{runOf(r, name).Run, summary(Result{RunResult: runOf(r, name)})})
		}
		return out.String()
	}
	first := text("reviewers", 1)
	equal(t, "the trace names both", strings.Contains(first, `"simulation":"developers","name":"file"`), true)
	equal(t, "a second time", text("reviewers", 1) == first, true)
	equal(t, "from the other end", text("developers", 1) == first, true)
	equal(t, "with another seed", text("reviewers", 2) == first, false)
}

func TestTakersWithoutAnEndOutlastTheirProducers(t *testing.T) {
	t.Parallel()
	r := Run(tracker(t, "reviewers", `duration = "40s"`, "", `"30s"`, `"15m"`, "arrivals  = 10", "arrivals = 0.2"))
	equal(t, "result", r.Run.Result, state.ResultPassed)
	between(t, "length", r.Run.Elapsed.Seconds(), 900, 903)
}

func TestAPartnersFailureFailsASeed(t *testing.T) {
	t.Parallel()
	sim, o := tracker(t, "developers", "# invariant", `invariant "small" { always = state.last < 100 }`)
	f := Explore(sim, o, 2, inOrder).Failure
	equal(t, "the client's simulation", f.Client.Simulation, "reviewers")
	events := LastEvents(sim, o, f)
	equal(t, "its last action", events[len(events)-1].Client, *f.Client)

	sim, o = tracker(t, "developers", "# in reviewers", `threshold "t" { condition = metrics.queue.issues.taken < 9 }`)
	equal(t, "reason", Explore(sim, o, 2, inOrder).Failure.Reason, "in simulation.reviewers, threshold t did not hold")
}

func TestWhatAQueueDidNotDeliverFailsTheRun(t *testing.T) {
	t.Parallel()
	r := Run(tracker(t, "developers", "clients   = 10", "clients = 1", "capacity = 1000", "capacity = 50"))
	got := thresholdOf(r.RunResult, program.DeliveredThreshold)
	equal(t, "verdict", got.Verdict, state.Failed)
	equal(t, "explanation", got.Error, fmt.Sprintf("queue.issues was full, and dropped %d of 300 values. "+
		"Add takers, put less, or raise its capacity", summary(r).Queue["issues"].Dropped))

	busyElsewhere := "population \"other\" {\nbehaviors = { develop = 1 }\narrivals = 1\n}"
	const putsNothing = "issues = self.id < 0 ? 1 : null"
	r = Run(tracker(t, "reviewers", "issues = self.id", putsNothing, "# in reviewers", busyElsewhere))
	got = thresholdOf(r.RunResult, program.DeliveredThreshold)
	equal(t, "result without a value", r.Run.Result, state.ResultFailed)
	equal(t, got.Error, got.Verdict == state.NoData && strings.Contains(got.Error, "never got a value"), true)
}

func TestThresholdsReadQueues(t *testing.T) {
	t.Parallel()
	want := map[string]state.Verdict{
		"metrics.queue.issues.taken == 300":                      state.Passed,
		"metrics.queue.issues.put == 0":                          state.Passed,
		"metrics.queue.issues.left == 0":                         state.Passed,
		"metrics.queue.issues.left == 0\nuntil = \"30s\"":        state.Failed,
		"metrics.queue.issues.age_ms.max < 1000":                 state.Failed,
		"metrics.queue.issues.age_ms.max < 1000\nuntil = \"2s\"": state.Passed,
		"alltrue([for q in metrics.queue : q.lost == 0])":        state.Passed,
		"metrics.queue.issues.dropped == 0":                      state.NoData, // this run puts nothing
	}
	var blocks string
	for body := range want {
		blocks += fmt.Sprintf("threshold \"t%x\" {\ncondition = %s\n}\n", body[len(body)-24:], body)
	}
	r := Run(tracker(t, "reviewers", "clients   = 10", "clients = 4", "# in reviewers", blocks))
	for body, verdict := range want {
		equal(t, body, thresholdOf(r.RunResult, fmt.Sprintf("t%x", body[len(body)-24:])).Verdict, verdict)
	}
}

func TestDepthAndAgeAreBrakes(t *testing.T) {
	t.Parallel()
	// One reviewer takes two values a second, or stops for good after its first.
	slow := []string{"clients   = 10", "clients = 1"}
	stalled := append(slices.Clone(slow), "{ do = [action.review] }", "{\ndo = [action.review]\nthink = \"1h\"\n}")
	for _, c := range []struct {
		simulation, figure string
		edits              []string
		at                 time.Duration
	}{
		{"developers", "left < 20", slow, 3 * time.Second},
		{"developers", "oldest_ms < 2000", slow, 3 * time.Second},
		{"reviewers", "age_ms.p95 < 2000", slow, 3 * time.Second},
		{"reviewers", "age_ms.p95 < 2000", stalled, 11 * time.Second},
		{"reviewers", "taken_per_second > 5", slow, 10 * time.Second},
		{"reviewers", "left < 20 && metrics.queue.issues.age_ms.max < 2000", nil, 0},
	} {
		block := fmt.Sprintf("guardrail \"g\" {\ncondition = metrics.queue.issues.%s\nwindow = \"10s\"\nmin_samples = 3\n}",
			c.figure)
		r := Run(tracker(t, c.simulation, append(slices.Clone(c.edits), "# in "+c.simulation, block)...))
		if c.at == 0 {
			equal(t, r.Run.Reason, r.Run.Result, state.ResultPassed)
			continue
		}
		equal(t, "breaches of "+c.figure, len(r.Run.Breaches), 1)
		between(t, "the time of "+c.figure, r.Run.Breaches[0].At.Seconds(), c.at.Seconds(), c.at.Seconds()+1.1)
		equal(t, "the partner", r.Partners[0].Run.Phase, state.Halted)
	}
}
