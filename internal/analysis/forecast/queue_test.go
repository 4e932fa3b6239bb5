package forecast

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

// tracker is a configuration in which developers file issues, reviewers take them, and a bot merges half of those.
type tracker struct {
	// developers, reviewers and bots are the loads. There are no bots by default. more is further populations.
	developers, reviewers, bots, more string
	// think is the reviewers', and mock the body of every action's mock.
	think, mock string
	capacity    int
	// apart gives each population a simulation of its own.
	apart    bool
	duration string
	// edits are pairs of old and new text.
	edits []string
}

const trackerSource = `
provider "http" { base_url = "http://127.0.0.1:1" }
queue "issues" { capacity = %[1]d }
queue "merges" {}
client "user" { state = { size = 0 } }
action "http_request" "file" {
  path = "/"
  put  = { issues = self.id }
  %[2]s
}
action "http_request" "list" {
  path = "/"
  %[2]s
}
action "http_request" "review" {
  path = "/"
  take = { issue = queue.issues }
  set  = { size = let.issue %% 4 }
  %[2]s
}
action "http_request" "approve" {
  path    = "/"
  percent = 50
  # put
  %[2]s
}
action "http_request" "merge" {
  path = "/"
  # take
  %[2]s
}
behavior "develop" {
  step "file" {
    do = [action.file]
    # develop
  }
}
behavior "review" {
  client = client.user
  step "review" {
    do    = [action.list, action.review, action.approve]
    think = %[3]s
  }
}
behavior "skim" {
  client = client.user
  step "review" {
    do    = [action.review]
    think = "100ms"
  }
}
behavior "merge" {
  step "merge" {
    do    = [action.merge]
    think = "200ms"
  }
}
`

func (c tracker) compile(t *testing.T) []*program.Simulation {
	t.Helper()
	mock, edits := "", c.edits
	if c.mock != "" {
		mock = "mock { " + c.mock + " }"
	}
	populations := []string{
		populationBlock("developers", "develop", c.developers), populationBlock("reviewers", "review", c.reviewers) + c.more,
	}
	if c.bots != "" {
		populations = append(populations, populationBlock("bots", "merge", c.bots))
		edits = append(edits, "# put", "put = { merges = self.id }", "# take", "take = { merge = queue.merges }")
	}
	if !c.apart {
		populations = []string{strings.Join(populations, "")}
	}
	source := fmt.Sprintf(trackerSource, cmp.Or(c.capacity, 10_000), mock, cmp.Or(c.think, `"500ms"`))
	for i, blocks := range populations {
		source += fmt.Sprintf("simulation \"s%d\" {\nduration = %s\n%s}\n", i, cmp.Or(c.duration, `"60s"`), blocks)
	}
	return compiletest.Program(t, strings.NewReplacer(edits...).Replace(source)).Simulations
}

func populationBlock(name, behavior, load string) string {
	return fmt.Sprintf("population %q {\nbehaviors = { %s = 1 }\n%s\n}\n", name, behavior, load)
}

func inputsOf(sims []*program.Simulation) (inputs []Input) {
	for _, sim := range sims {
		inputs = append(inputs, Input{Simulation: sim})
	}
	return inputs
}

// playTogether rehearses the simulations at their full size, in place of real runs.
func playTogether(sims []*program.Simulation, seed int64) []rehearsal.RunResult {
	return new(rehearsal.Run(sims[0], rehearsal.Options{Seed: seed, Partners: sims[1:]})).Runs()
}

// afterPlaying returns the inputs of some simulations, with runs of the past ones as their last.
func afterPlaying(past, sims []*program.Simulation) []Input {
	inputs, forecasts := inputsOf(sims), ComputeTogether(inputsOf(withoutMocks(past)))
	for i, run := range playTogether(past, 1) {
		run.Run.Forecast = forecasts[i]
		inputs[i].Past = &PastRun{run.Run, run.Metrics}
	}
	return inputs
}

// withoutMocks returns copies that the forecast does not rehearse.
func withoutMocks(sims []*program.Simulation) (copies []*program.Simulation) {
	for _, original := range sims {
		sim := *original
		sim.Actions = nil
		for _, a := range original.Actions {
			unmocked := *a
			unmocked.Mock = program.Mock{}
			sim.Actions = append(sim.Actions, &unmocked)
		}
		copies = append(copies, &sim)
	}
	return copies
}

// merged returns the actions and the notes of all the forecasts as one.
func merged(inputs []Input) state.Forecast {
	all := state.Forecast{Action: map[string]state.ActionForecast{}}
	for _, result := range ComputeTogether(inputs) {
		all.Notes = append(all.Notes, result.Figures.Notes...)
		for name, a := range result.Figures.Action {
			all.Action[name] = a
		}
	}
	return all
}

func TestTakersSendWhatIsPutIfTheyKeepUp(t *testing.T) {
	t.Parallel()
	for _, apart := range []bool{false, true} {
		c := tracker{developers: "arrivals = 10", reviewers: "clients = 30", bots: "clients = 10", apart: apart}
		f := merged(inputsOf(c.compile(t)))
		for name, perIssue := range map[string]float64{"file": 1, "review": 1, "approve": 0.5, "merge": 0.5} {
			wantExact(t, name, f.Action[name].Count, f.Action[name].CountBasis, 600*perIssue)
			wantExact(t, name+" a second", f.Action[name].PeakPerSecond, f.Action[name].PeakBasis, 10*perIssue)
		}
		wantNote(t, f, "population.reviewers will mostly wait")
		wantNote(t, f, "population.bots will mostly wait")
	}
}

func TestPacedTakersThatFallBehindFillTheQueue(t *testing.T) {
	t.Parallel()
	c := tracker{
		developers: "arrivals = 25", reviewers: "clients = 10\npace = \"2s\"\nspawn_rate = 1000000", bots: "clients = 10",
		capacity: 400,
	}
	f := merged(inputsOf(c.compile(t)))
	for name, want := range map[string]float64{"file": 1500, "review": 300, "approve": 150, "merge": 150} {
		wantExact(t, name, f.Action[name].Count, f.Action[name].CountBasis, want)
		wantExact(t, name+" a second", f.Action[name].PeakPerSecond, f.Action[name].PeakBasis, want/60)
	}
	wantNote(t, f, "queue.issues will be full in about 20s and drop about 800 values, which fails the run.")

	erratic := c
	erratic.think = `exponential("1500ms")`
	wantUnknown(t, "with sessions that may overrun", merged(inputsOf(erratic.compile(t))).Action["review"].Count)

	c.capacity = 0
	wantNote(t, merged(inputsOf(c.compile(t))), "queue.issues will fall behind, and leave about 1,200 values.")
	c.duration = "null"
	wantNote(t, merged(inputsOf(c.compile(t))), "queue.issues will be full in about 8m20s and drop values")
}

func TestOpenTakersAreHeldUpOnlyFromTheTakeOn(t *testing.T) {
	t.Parallel()
	f := merged(inputsOf(tracker{developers: "arrivals = 4", reviewers: "arrivals = 10"}.compile(t)))
	for name, rate := range map[string]float64{"list": 10, "review": 4, "approve": 2} {
		wantExact(t, name, f.Action[name].Count, f.Action[name].CountBasis, 60*rate)
		wantExact(t, name+" a second", f.Action[name].PeakPerSecond, f.Action[name].PeakBasis, rate)
	}
	wantNote(t, f, "Most sessions of population.reviewers will wait in vain")

	f = merged(inputsOf(tracker{developers: "arrivals = 4", reviewers: "arrivals = 10\nmax_clients = 100"}.compile(t)))
	wantUnknown(t, "sessions beyond max_clients", f.Action["list"].Count)
	wantNote(t, f, "population.reviewers needs about 36")
}

func TestWhatDependsOnAnUnknownIsUnknown(t *testing.T) {
	t.Parallel()
	for note, c := range map[string]tracker{
		"depends on the target's speed": {developers: "arrivals = 100", reviewers: "clients = 5", think: `"0s"`},
		"may fill and drop values": {
			developers: "arrivals = 100", reviewers: "clients = 5", think: `"0s"`, capacity: 500,
		},
		"what is put into queue.issues": {developers: "clients = 5", reviewers: "clients = 50"},
		"queue.issues is not known": {
			developers: "arrivals = 10", reviewers: "clients = 50",
			edits: []string{"issues = self.id", "issues = self.id % 2 == 0 ? self.id : null"},
		},
		"which of the takers that wait": {
			developers: "arrivals = 10", reviewers: "clients = 50", more: populationBlock("guests", "skim", "arrivals = 20"),
		},
		"A limit or a fault": {
			developers: "arrivals = 10", reviewers: "clients = 50", apart: true,
			edits: []string{
				`population "developers"`, "limits { max_per_second = 12 }\npopulation \"developers\"",
				"[action.file]", "[action.file, action.list]",
			},
		},
	} {
		c.bots = "clients = 1000"
		f := merged(inputsOf(c.compile(t)))
		for _, name := range []string{"review", "approve", "merge"} {
			wantUnknown(t, note+": "+name, f.Action[name].Count)
			wantUnknown(t, note+": the rate of "+name, f.Action[name].PeakPerSecond)
		}
		wantNote(t, f, note)
	}
}

func TestTakersWithoutTheirProducersOnlyWait(t *testing.T) {
	t.Parallel()
	sims := tracker{developers: "arrivals = 10", reviewers: "clients = 30", apart: true}.compile(t)
	f := merged(inputsOf(sims[1:]))
	wantExact(t, "reviews", f.Action["review"].Count, f.Action["review"].CountBasis, 0)
	wantNote(t, f, "population.reviewers will only wait")
}

func TestNewTakersGetWhatARunningProducerHasLeftAndWillPut(t *testing.T) {
	t.Parallel()
	inputs := inputsOf(tracker{developers: "arrivals = 10", reviewers: "clients = 30", apart: true}.compile(t))
	live := state.Live{Queues: map[string]state.LiveQueue{"issues": {Left: 200}}}
	inputs[0].Running = &state.Run{Elapsed: 20 * time.Second, Live: live}
	f := merged(inputs)
	wantExact(t, "reviews", f.Action["review"].Count, f.Action["review"].CountBasis, 200+400)

	inputs[0].IsLeftAsItIs = true
	wantUnknown(t, "beside a run that the plan leaves out", merged(inputs).Action["review"].Count)
}

func TestACycleOfQueuesIsScaledOnlyFromARunOfTheSameProportions(t *testing.T) {
	t.Parallel()
	at := func(developers, reviewers int) []*program.Simulation {
		return tracker{
			developers: arrivals(developers), reviewers: clients(reviewers),
			mock: `latency = "5ms"`, edits: []string{"# put", "put = { issues = self.id }"},
		}.compile(t)
	}
	wantUnknown(t, "without a run", merged(inputsOf(at(5, 10))).Action["review"].Count)
	f := merged(afterPlaying(at(5, 10), at(10, 10)))
	wantUnknown(t, "in other proportions", f.Action["review"].Count)
	wantNote(t, f, "only from a run with the same proportions")
	wantLike(t, merged(afterPlaying(at(5, 10), at(10, 20))), at(10, 20)[0], state.FromLastRun, 0.1, "review")
}

func TestWhatRepliesDecideIsNotScaledToOtherProportions(t *testing.T) {
	t.Parallel()
	for action, edits := range map[string][]string{
		"review":  {"issues = self.id", "issues = result.json.n > 0 ? self.id : null"},
		"approve": {"size = let.issue % 4", "size = result.json.n", "percent = 50", "when = state.size > 0"},
	} {
		at := func(developers, reviewers int) []*program.Simulation {
			return tracker{
				developers: arrivals(developers), reviewers: clients(reviewers),
				mock: "result = { json = { n = self.id % 2 } }", edits: edits,
			}.compile(t)
		}
		wantLike(t, merged(afterPlaying(at(5, 10), at(10, 20))), at(10, 20)[0], state.FromLastRun, 0.1, action)
		wantUnknown(t, action, merged(afterPlaying(at(5, 10), at(10, 10))).Action[action].Count)
	}
}

func TestActionsThatSendNothingMayPutAndTake(t *testing.T) {
	t.Parallel()
	c := tracker{developers: arrivals(10), reviewers: clients(30), edits: []string{
		"\"http_request\" \"file\" {\n  path = \"/\"", `"simload_set" "file" {`,
		"\"http_request\" \"review\" {\n  path = \"/\"", `"simload_set" "review" {`,
	}}
	f := merged(inputsOf(c.compile(t)))
	wantExact(t, "what follows the take", f.Action["approve"].Count, f.Action["approve"].CountBasis, 300)
}
