package acceptance

import (
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/lang/program"
)

// incidentConfig has behaviors in which something goes wrong, mostly without failing the session.
const incidentConfig = `
action "http_request" "fine" { path = "/" }
action "http_request" "hung" {
  path    = "/"
  timeout = "30s"
}
action "http_request" "flaky" {
  path = "/"
  retry { attempts = 2 }
}
client "poller" {
  background "poll" {
    every = "1s"
    do    = [action.refused]
  }
}
client "listener" {
  background "listen" {
    every = "1s"
    do    = [action.hung]
  }
}
client "leaver" { on_stop = [action.refused] }
behavior "polls" {
  client = client.poller
  step "s" {
    do    = [action.fine]
    think = "2500ms"
  }
}
behavior "listens" {
  client = client.listener
  step "s" {
    do    = [action.fine]
    think = "1500ms"
  }
}
behavior "leaves" {
  client = client.leaver
  step "s" { do = [action.fine] }
}
behavior "is_refused_and_leaves" {
  client = client.leaver
  step "s" { do = [action.refused] }
}
behavior "retries" {
  step "s" { do = [action.flaky] }
}
behavior "waits" {
  step "s" {
    do = [action.fine]
    wait {
      until   = false
      timeout = "1s"
    }
  }
}
behavior "gives_up" {
  step "s" {
    wait {
      until      = false
      timeout    = "1s"
      on_timeout = step.leave
    }
  }
  step "leave" { do = [action.fine] }
}
behavior "thinks" {
  step "s" { think = "1s" }
}
behavior "sets_nothing" {
  client = client.user
  step "s" { do = [action.fine] }
}`

func TestWhatGoesWrongFailsATestUnlessItIsExpected(t *testing.T) {
	for _, c := range []struct {
		behavior, condition string
		// want is the kind of the one failure, or empty for a pass.
		want FailureKind
	}{
		{"polls", "true", kindAction},
		{"polls", "session.ok", kindAction},
		{"polls", "metrics.action.fine.failed == 0", kindAction},
		{"polls", "metrics.interrupted == 0", kindAction},
		{"polls", "metrics.action.refused.failed == 2", ""},
		{"polls", "metrics.population.polls.error_rate < 0.9", ""},
		{"polls", "metrics.errors.status_500 == 2", ""},
		{"polls", "metrics.errors.status_5xx == 2", ""},
		{"polls", "metrics.errors.status_4xx == 0", kindAction},
		{"listens", "true", kindAction},
		{"leaves", "session.ok", kindAction},
		{"leaves", "metrics.failed == 1", ""},
		{"refused", "!session.ok", ""},
		{"is_refused_and_leaves", "!session.ok", kindAction},
		{"detour", "session.ok", kindAction},
		{"detour", "metrics.action.refused.failed == 1", ""},
		{"retries", "true", ""},
		{"waits", "metrics.failed == 0", kindWait},
		{"waits", "metrics.sessions.timed_out_waits == 1", ""},
		{"gives_up", "true", ""},
		{"thinks", "session.ok", kindNothingSent},
	} {
		t.Run(c.behavior+" with "+c.condition, func(t *testing.T) {
			w := newFixture(t, "think = true\nbehavior = behavior."+c.behavior+asserting(c.condition))
			failures := Judge(w.test, w.pass()).Failures
			passedAsWanted := c.want == "" && len(failures) == 0
			failedAsWanted := len(failures) == 1 && failures[0].Kind == c.want
			if !passedAsWanted && !failedAsWanted {
				t.Errorf("got %+v, want %q", failures, c.want)
			}
		})
	}
}

func TestActionsMayFailOnlyUnderAFault(t *testing.T) {
	w := newFixture(t, "behavior = behavior.detour")
	w.test.Faults = &program.TestFaults{Stage: program.StageIsolated}
	if o := JudgeCase(w.test, w.pass(), nil, nil); len(o.Failures) != 1 {
		t.Errorf("without a fault, got %+v", o.Failures)
	}
	if o := JudgeCase(w.test, w.pass(), cases.Case{{}}, nil); len(o.Failures) != 0 {
		t.Errorf("under a fault, got %+v", o.Failures)
	}
}

func TestAStageThatCouldNotHaveFailedHasNoVerdict(t *testing.T) {
	pricing := cases.Case{{CallSite: cases.CallSite{Dependency: "pricing"}}}
	results := []cases.CaseResult{{Verdict: cases.Passed, Injected: pricing}}
	both := []string{"pricing", "tariffs"}
	for name, c := range map[string]struct {
		stage program.TestFaults
		want  Status
	}{
		"a mechanism with no assertion":  {program.TestFaults{Stage: program.StageMechanism}, Errored},
		"a listed dependency not failed": {program.TestFaults{Dependencies: both, DependenciesListed: true}, Errored},
		"every listed dependency failed": {program.TestFaults{Dependencies: both[:1], DependenciesListed: true}, Passed},
		"no list":                        {program.TestFaults{Dependencies: both}, Passed},
	} {
		var r Result
		r.AddCases(cases.StageResult{Cases: slices.Clone(results)}, nil, nil)
		r.RequireConclusive(&program.Test{Faults: &c.stage})
		if r.Status != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, r.Status, r.Error, c.want)
		}
	}
}

func TestAnInvariantThatATestNeverCheckedIsNamed(t *testing.T) {
	w := newFixture(t, "behavior = behavior.sets_nothing")
	w.test.Roles[0].Client.OnStop = nil // it sets the state
	var r Result
	r.AddPass(Judge(w.test, w.pass()))
	if text := r.Text(termfmt.New(false)); !strings.Contains(text, "invariant few was not checked") {
		t.Error(text)
	}
}

func TestWhatATimeoutCutShortIsNoSecondFailure(t *testing.T) {
	cutShort := Incident{Client: "stuck", Action: "hang", Kind: interrupted}
	shared := Incident{Client: "client.admin", Action: "hang", Kind: interrupted}
	for _, c := range []struct {
		earlier  []Failure
		incident Incident
		want     int
	}{
		{[]Failure{{Kind: kindTimeout}}, cutShort, 1},
		{[]Failure{{Kind: kindTimeout}}, shared, 2},
		{nil, cutShort, 1},
	} {
		var r Result
		r.AddPass(PassVerdict{Failures: c.earlier})
		r.AddLateIncidents([]Incident{c.incident})
		if len(r.Failures) != c.want || r.Passed {
			t.Errorf("%v after %v gives %+v", c.incident, c.earlier, r.Failures)
		}
	}
}
