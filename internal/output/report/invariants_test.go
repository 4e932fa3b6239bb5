package report

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestANameFailsIfAnyClientsInvariantDoes(t *testing.T) {
	run, tally := passed()
	finding := func(client string, kind model.InvariantKind, verdict model.Verdict) model.Finding {
		return model.Finding{Invariant: model.Invariant{InvariantKey: model.InvariantKey{Name: "i", Client: client, Kind: kind}}, Verdict: verdict}
	}
	run.Invariants = []model.Finding{finding("driver", model.Sometimes, model.Failed), finding("rider", model.Always, model.Passed)}
	r := New(run, tally)
	if r.Invariants["i"] != model.Failed {
		t.Errorf("got %v, want i to have failed", r.Invariants)
	}
	for _, want := range []string{"✗ i of client.driver", "never checked: no client.rider set its state"} {
		if text := r.Text(false); !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
