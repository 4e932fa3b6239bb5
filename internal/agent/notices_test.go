package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	notice "github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

// posted returns what a webhook gets while play changes the state, and has it reviewed.
func posted(t *testing.T, play func(state *state.Records, review func())) (got []notice.Notice) {
	t.Helper()
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n notice.Notice
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		}
		got = append(got, n)
	}))
	defer hook.Close()
	prog := compiletest.Program(t, fmt.Sprintf(`
behavior "b" {
  step "s" { think = "1s" }
}
simulation "main" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
  notify "webhook" {
    url     = %q
    mention = "@ops"
  }
}`, hook.URL))
	api, err := listen(t.TempDir(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	defer api.Close()
	logger := log.New(io.Discard, "", 0)
	n := &notices{
		agent:   &agent{process: &process{api: api, log: logger, sender: notice.NewSender(logger)}},
		program: func(context.Context, string) (*program.Program, error) { return prog, nil },
		holds:   func() bool { return true }, told: map[string]*told{},
		state: &state.Records{Workspace: &state.Workspace{}, Runs: map[string]*state.Run{}},
	}
	play(n.state, func() { n.review(t.Context()) })
	n.sender.Close(time.Minute)
	return got
}

func TestAFlappingGuardrailIsToldOfEveryFiveMinutes(t *testing.T) {
	var got []string
	for _, n := range posted(t, func(stored *state.Records, review func()) {
		order := state.RunSpec{Run: "r", Simulation: "main", Config: "c"}
		r := order.NewRun()
		stored.Workspace.Specs, stored.Runs["r"] = []state.RunSpec{order}, r
		breach := func(name string, response state.BreachAction, at time.Duration) {
			r.Breaches = append(r.Breaches, state.Breach{Guardrail: name, OnBreach: response, At: at})
			review()
		}
		for at := time.Duration(0); at < 11*time.Minute; at += 20 * time.Second {
			breach("flaps", state.OnBreachNotify, at)
		}
		breach("other", state.OnBreachHold, 661*time.Second)
		breach("flaps", state.OnBreachHalt, 662*time.Second)
	}) {
		got = append(got, fmt.Sprint(n.Breach.Guardrail, " ", n.Breach.AtS, " ", n.Breach.Suppressed))
	}
	if want := []string{"flaps 0 0", "flaps 300 14", "flaps 600 14", "other 661 0", "flaps 662 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAScheduleThatTheAgentDisarmsIsToldOfOnce(t *testing.T) {
	got := posted(t, func(stored *state.Records, review func()) {
		for _, disarm := range []func(*state.Workspace){
			func(w *state.Workspace) { w.Disarm("main") },
			func(w *state.Workspace) { w.DisarmAll("no room") },
		} {
			stored.Workspace.Schedules = map[string]state.Schedule{"main": {Spec: state.RunSpec{Config: "c"}}}
			review()
			disarm(stored.Workspace)
			review()
			review()
		}
	})
	if len(got) != 1 || got[0].Event != "disarm" || got[0].Reason != "no room" || got[0].Mention != "@ops" {
		t.Errorf("got %+v, want one notice of the disarming", got)
	}
}
