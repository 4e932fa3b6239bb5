package report

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestANameFailsIfAnyClientsInvariantDoes(t *testing.T) {
	run, tally := passed()
	finding := func(client string, kind state.InvariantKind, verdict state.Verdict) state.InvariantResult {
		return state.InvariantResult{Invariant: state.Invariant{InvariantKey: state.InvariantKey{Name: "i", Client: client, Kind: kind}}, Verdict: verdict}
	}
	run.Invariants = []state.InvariantResult{finding("driver", state.Sometimes, state.Failed), finding("rider", state.Always, state.Passed)}
	r := New(run, tally)
	if r.Invariants["i"] != state.Failed {
		t.Errorf("got %v, want i to have failed", r.Invariants)
	}
	for _, want := range []string{"✗ i of client.driver", "never checked: no client.rider set its state"} {
		if text := r.Text(false); !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
