package coordinator

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestATargetAddsUpAgentsAndIsFrozenByAHold(t *testing.T) {
	r := newCoordinator(Options{}).newRun(epoch, &state.RunSpec{Run: "r", Revision: 1})
	r.setSpec(&state.RunSpec{Run: "r", Revision: 1})
	r.Phase = state.Running
	r.Assignments = map[string]state.Assignment{"a": {Shards: state.Shards{1}}, "b": {Shards: state.Shards{2}}}
	r.simulation = &program.Simulation{Populations: []*program.Population{{
		Name: "users", Load: traffic.Constant(10), MaxClients: 1000,
		Target: &program.Target{Outcome: "sale", PerMinute: traffic.Constant(3000), Settle: 2 * time.Second},
	}}}
	var second int64
	var sequence uint64
	// Each agent has half of the clients, and reports each second in two parts.
	pass := func(seconds int, each float64, want int) {
		t.Helper()
		for range seconds {
			clients := max(r.TargetClients["users"], 10)
			for i, agent := range []string{"a", "a", "b", "b"} {
				s := metrics.Sample{Metrics: new(metrics.Set), Progress: state.Progress{
					Run: "r", Agent: agent, Second: second, Elapsed: time.Duration(2*second+int64(i%2)+1) * time.Second / 2,
					Populations: map[string]state.Level{"users": {Active: (clients + i/2) / 2}},
				}}
				*s.Metrics.Outcome("sale") = each * float64(clients) / 4
				sequence++
				r.addSample(sequence, s)
				r.sumSamples()
			}
			second++
		}
		if got := r.TargetClients["users"]; got != want {
			t.Fatalf("after %d s it asks for %d clients, want %d", second, got, want)
		}
	}
	pass(1, 1, 10)
	pass(30, 1, 50)
	if status := r.Targets["users"]; !status.Reached || *status.PerMinute != 3000 {
		t.Errorf("got %+v, want it reached at 3000", status)
	}
	r.Phase = state.Holding
	pass(60, 0.5, 50)
	r.Phase = state.Running
	pass(120, 0.5, 100)
}
