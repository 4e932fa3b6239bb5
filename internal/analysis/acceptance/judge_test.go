package acceptance

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/testing/compiletest"
)

const configuration = `
provider "http" { base_url = "http://127.0.0.1:1" }
client "user" {
  state     = { token = null, echo = null, ride = null, n = 0 }
  sensitive = ["token"]
  on_stop   = [action.forget]
  invariant "few" { always = state.n < 50 }
  invariant "rare" { sometimes = state.n == 49 }
}
action "http_request" "log_in" {
  path = "/"
  set  = { token = result.json.token, echo = result.json }
}
action "http_request" "sell" {
  path     = "/"
  json     = { roll = uniform(0, 1), id = uuid() }
  set      = { n = state.n + 1 }
  outcomes = { sale = 1 }
}
action "http_request" "refused" { path = "/" }
action "simload_set" "forget" { set = { n = 0 } }
action "simload_set" "leap" { set = { n = 50 } }
behavior "shop" {
  client = client.user
  step "look" {
    do    = [action.log_in]
    think = "10s"
    branch {
      when = false
      to   = step.buy
    }
    branch { to = step.leave }
  }
  step "buy" { do = [action.sell] }
  step "leave" { think = "1s" }
}
behavior "visit" {
  client = client.user
  step "all" { do = [behavior.shop] }
}
behavior "sell" {
  client = client.user
  step "sell" {
    do    = [action.sell]
    think = "3s"
  }
}
behavior "spin" {
  step "again" {
    think = "1s"
    next  = step.again
  }
}
behavior "idle" {
  step "wait" {
    wait { until = false }
  }
}
client "reporter" {
  background "poll" {
    every = "5ms"
    do    = [action.report]
  }
}
action "http_request" "report" { path = "/" }
behavior "report" {
  client = client.reporter
  step "wait" {
    wait { until = false }
  }
}
behavior "leap" {
  client = client.user
  step "leap" { do = [action.leap] }
}
behavior "detour" {
  step "ask" {
    do         = [action.refused]
    on_failure = step.leave
    branch { to = step.aside }
  }
  step "aside" {
    branch {
      percent = 50
      to      = step.leave
    }
  }
  step "leave" { think = "1s" }
}
behavior "refused" {
  step "ask" { do = [action.refused] }
}`

func compileTest(t *testing.T, body string) (*program.Test, hcl.Diagnostics) {
	t.Helper()
	cfg, _ := hclspec.Load(fstest.MapFS{
		"main.sim.hcl":  {Data: []byte(configuration + incidentConfig)},
		"a.simtest.hcl": {Data: []byte("test \"it\" {\n" + body + "\n}")},
	}, hclspec.Options{})
	blocks, diags := cfg.LoadTests()
	tests, more := compile.Tests(cfg, compiletest.Schemas(), compiletest.Program(t, configuration+incidentConfig), blocks)
	if diags = diags.Extend(more); diags.HasErrors() {
		return nil, diags
	}
	return tests[0], nil
}

// fixture runs passes on virtual time, against a target that answers in 10 ms.
type fixture struct {
	test   *program.Test
	engine *engine.Engine
	rev    engine.Revision
	now    time.Duration
	// sent holds the arguments of each call.
	sent     []string
	recorder IncidentRecorder
}

func newFixture(t *testing.T, body string) *fixture {
	t.Helper()
	test, diags := compileTest(t, body)
	if test == nil {
		t.Fatal(diags.Errs())
	}
	w := &fixture{test: test, rev: engine.Revision{Number: 1, Simulation: test.Simulation}}
	w.engine = engine.New(engine.Options{Observe: w.recorder.Observe})
	for i := range test.Simulation.Actions {
		w.rev.Bindings = append(w.rev.Bindings, engine.Binding{Template: uint32(i)})
	}
	w.engine.Prepare(0, "run", *test.Simulation.Seed, w.rev)
	return w
}

func (w *fixture) pass() Pass {
	var end *trace.PassResult
	w.engine.StartPass(w.now, "run", w.rev, trace.Pass{
		Test: w.test, Items: make([]pool.Grant, len(w.test.Roles)), Done: func(e trace.PassResult) { end = &e },
	})
	for replies := []call.Reply(nil); end == nil; {
		out := w.engine.Step(w.now, replies)
		replies = nil
		for _, b := range out.Batches {
			for _, id := range b.Cancel {
				replies = append(replies, call.Reply{ID: id, Status: call.StatusCancelled})
			}
			for _, sent := range b.Calls {
				const result = `{"json":{"page":"<p>Hi</p>","token":"top-secret"}}`
				reply := call.Reply{ID: sent.ID, Status: call.StatusOK, Result: result}
				switch name := w.test.Simulation.Actions[sent.Template].Name; {
				case name == "hung":
					continue
				case name == "refused", name == "flaky" && len(w.sent) == 0:
					reply = call.Reply{ID: sent.ID, Status: call.StatusRejected, ErrorKind: "status_500"}
				}
				replies, w.sent = append(replies, reply), append(w.sent, string(sent.Args))
			}
		}
		if replies != nil {
			w.now += 10 * time.Millisecond
		} else if end == nil {
			w.now = max(w.now, out.Next)
		}
	}
	return Pass{PassResult: end, Incidents: w.recorder.Take()}
}

func asserting(condition string) string { return "\nassert { condition = " + condition + " }" }

const forceBuy = "force {\nstep = step.look\nto = step.buy\n}"

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		// failure holds the lines that the result must show; it passes without any.
		failure []string
		took    time.Duration
	}{
		"think times are skipped": {
			body: "behavior = behavior.shop" + asserting(`session.steps == ["look", "leave"] && outcome.sale == 0`),
			took: 10 * time.Millisecond,
		},
		"or kept": {body: "behavior = behavior.shop\nthink = true", took: 11010 * time.Millisecond},
		"a force overrules when, and state is from before on_stop": {
			body: "behavior = behavior.shop\n" + forceBuy + asserting(`session.steps == ["look", "buy"] && state.n == 1`),
		},
		"a force holds for its own client alone": {
			body: "client \"a\" {\nbehavior = behavior.visit\n" +
				"force {\nbehavior = behavior.shop\nstep = step.look\nto = step.buy\n}\n}\n" +
				"client \"b\" { behavior = behavior.visit }" +
				asserting(`client.a.session.steps[2] == "shop.buy" && `+
					`client.b.session.steps[2] == "shop.leave" && outcome.sale == 1`),
		},
		"a force may end the behavior": {
			body: "behavior = behavior.shop\nforce {\nstep = step.look\nto = null\n}" + asserting(`session.steps == ["look"]`),
		},
		"a force that is never reached fails": {
			body:    "behavior = behavior.detour\nforce {\nstep = step.aside\nto = null\n}",
			failure: []string{"detour never reached the branches of step aside, which is forced"},
		},
		"as does one that on_failure skips": {
			body:    "behavior = behavior.detour\nforce {\nstep = step.ask\nto = step.aside\n}",
			failure: []string{"detour never reached the branches of step ask"},
		},
		"repeating clients end with the others": {
			body: "think = true\nclient \"a\" { behavior = behavior.shop }\n" +
				"client \"b\" {\nbehavior = behavior.sell\nrepeat = true\n}\n" +
				"client \"c\" {\nbehavior = behavior.idle\nrepeat = true\n}" +
				asserting(`outcome.sale == 4 && client.b.state.n == 4 && client.b.session.ok && client.c.session.ok`),
			took: 11010 * time.Millisecond,
		},
		"and the polls that they have out are answered": {
			body: "client \"a\" { behavior = behavior.shop }\nclient \"b\" {\nbehavior = behavior.report\nrepeat = true\n}" +
				asserting(`metrics.action.report.ok > 0`),
		},
		"a failed session fails": {
			body:    "behavior = behavior.refused" + asserting("length(session.steps) == 1"),
			failure: []string{"refused failed in step ask", "action.refused: status_500"},
		},
		"unless it is judged": {body: "behavior = behavior.refused" + asserting("!session.ok")},
		"an always counts": {
			body:    "behavior = behavior.leap",
			failure: []string{"invariant few in action.leap", "previous.n is 0", "state.n is 50"},
		},
		"a timeout": {
			body:    "behavior = behavior.idle\ntimeout = \"2m\"",
			failure: []string{"idle was still in step wait at the timeout, 2m"},
			took:    2 * time.Minute,
		},
		"a loop without think time": {body: "behavior = behavior.spin", failure: []string{"had not ended after 1000 steps"}},
		"a null on the way": {
			body:    "behavior = behavior.shop" + asserting(`state.ride.status == "done"`),
			failure: []string{"could not be evaluated", "state.ride is null"},
		},
		"secrets and replies are judged whole and shown masked": {
			body: "behavior = behavior.shop\nassert {\ncondition = strcontains(state.token, \"(\") || state.echo == null\n" +
				"error_message = \"Got ${state.token}.\"\n}",
			failure: []string{"Got (sensitive).", `state.token is "(sensitive)"`,
				`state.echo is {"page":"(text of 9 bytes)","token":"(sensitive)"}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, c.body)
			end, result := w.pass(), Result{}
			result.AddPass(Judge(w.test, end))
			text := result.Text(termfmt.New(false))
			if end.Aborted || result.Passed != (c.failure == nil) || c.took != 0 && end.Took != c.took ||
				strings.Contains(text, "top-secret") ||
				slices.ContainsFunc(c.failure, func(line string) bool { return !strings.Contains(text, line) }) {
				t.Errorf("want %q in %v; got, in %v:\n%s", c.failure, c.took, end.Took, text)
			}
		})
	}
}

func TestPassesRepeatTheirDrawsButNotTheirIdsOrTotals(t *testing.T) {
	type body struct {
		Roll float64
		ID   string
	}
	sent := func(w *fixture) body {
		if failures := Judge(w.test, w.pass()).Failures; failures != nil {
			t.Error(failures)
		}
		var args struct{ JSON body }
		if err := json.Unmarshal([]byte(w.sent[len(w.sent)-1]), &args); err != nil {
			t.Fatal(err)
		}
		return args.JSON
	}
	const test = "behavior = behavior.sell\nassert { condition = outcome.sale == 1 }"
	w := newFixture(t, test)
	first, second, other := sent(w), sent(w), sent(newFixture(t, test+"\nseed = 2"))
	if first.Roll != second.Roll || first.ID == second.ID || first.Roll == other.Roll {
		t.Errorf("got %v, then %v, and with another seed %v", first, second, other)
	}
}

func TestMistakesInATestAreNamed(t *testing.T) {
	const shop = "behavior = behavior.shop\n"
	const two = "client \"a\" { behavior = behavior.shop }\nclient \"b\" { behavior = behavior.sell }\n"
	for body, want := range map[string]string{
		"":                                "needs behavior",
		shop + "faults {}":                "has none",
		shop + "timeout = 5":              "needs a unit",
		shop + two:                        "goes inside the one that it is for",
		shop + forceBuy + "\n" + forceBuy: "already forced",
		shop + "force {\nstep = step.lok\nto = step.buy\n}":          `Did you mean "look"`,
		shop + "force {\nstep = step.look\nto = step.look\n}":        "can go to step.buy or step.leave or null",
		shop + "force {\nstep = step.buy\nto = step.leave\n}":        "has no branch",
		shop + asserting("state.tokn == null"):                       `Did you mean "token"`,
		shop + asserting("outcome.sales == 1"):                       `Did you mean "sale"`,
		shop + asserting("metrics.action.sel.ok == 1"):               `Did you mean "sell"`,
		two + asserting("session.ok"):                                "client.a.session",
		two + asserting("client.c.session.ok"):                       `client has nothing named "c"`,
		"client \"a\" {\nbehavior = behavior.shop\nrepeat = true\n}": "at least one must be without it",
	} {
		if _, diags := compileTest(t, body); len(diags) != 1 || !strings.Contains(diags[0].Detail, want) {
			t.Errorf("%s\ngot %v, want one error with %q", body, diags.Errs(), want)
		}
	}
}
