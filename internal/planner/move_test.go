package planner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/planner"
)

// endpoints reads senders such as "a=URL,URL b=URL".
func endpoints(text string) planner.Endpoints {
	all := planner.Endpoints{}
	for sender := range strings.FieldsSeq(text) {
		name, addresses, _ := strings.Cut(sender, "=")
		for address := range strings.SplitSeq(addresses, ",") {
			all[name] = append(all[name], planner.NewEndpoint(address, address))
		}
	}
	return all
}

func movesText(p planner.Plan) (text string) {
	for _, m := range p.Moves {
		text += fmt.Sprintf("%s %v %v; ", m.Address, m.From, m.To)
	}
	return text + fmt.Sprint(p.Changes)
}

func TestWhatMovesALiveRun(t *testing.T) {
	const replaced, unchanged = "[{simulation.s replace}]", "[]"
	for _, c := range []struct{ old, next, want string }{
		{"a=http://x", "a=http://y", "simulation.s [http://x] [http://y]; " + replaced},
		{"a=http://x:1", "a=http://x:2", "simulation.s [http://x:1] [http://x:2]; " + replaced},
		{"a=http://x", "a=http://me:pw@X:80/?q", unchanged},
		{"a=postgres://x/one", "a=postgres://x/two", "simulation.s [postgres://x/one] [postgres://x/two]; " + replaced},
		{"a=http://x,x,y", "a=http://y,x,y", "simulation.s [http://x] [http://y]; " + replaced},
		{"a=http://x b=http://y", "a=http://y b=http://x",
			"simulation.s [http://x http://y] [http://x http://y]; " + replaced},
		{"a=http://x b=http://y", "a=http://y b=http://y", "simulation.s [http://x] [http://y]; " + replaced},
		{"a=http://x", "renamed=http://y", "simulation.s [http://x] [http://y]; " + replaced},
		{"a=http://x", "renamed=http://x", unchanged},
		{"a=http://x", "a=http://x b=http://y", "simulation.s [] [http://y]; " + unchanged},
		{"a=http://x b=http://y", "a=http://x", unchanged},
	} {
		d := planner.Desired{Simulations: map[string]planner.Simulation{"s": {Endpoints: endpoints(c.next)}}}
		running := planner.CurrentRun{Phase: "running", Applied: planner.Simulation{Endpoints: endpoints(c.old)}}
		current := planner.Current{Simulations: map[string]planner.CurrentRun{"s": running}}
		if got := movesText(planner.Diff(d, current, now)); got != c.want {
			t.Errorf("%s to %s: got %s, want %s", c.old, c.next, got, c.want)
		}
	}
}

func TestMovesOfWhatIsNotALiveRun(t *testing.T) {
	type (
		runs  = map[string]planner.CurrentRun
		sims  = map[string]planner.Simulation
		pools = map[string]planner.CurrentPool
	)
	old, next := planner.Simulation{Endpoints: endpoints("a=x")}, planner.Simulation{Endpoints: endpoints("a=y")}
	nightly := &planner.Schedule{Cron: "0 0 * * *"}
	oldArmed, nextArmed, user := old, next, next
	oldArmed.Schedule, nextArmed.Schedule, user.Pools = nightly, nightly, []string{"p"}
	finished := runs{"s": {Phase: "finished", Applied: old}}
	for name, c := range map[string]struct {
		desired planner.Desired
		current planner.Current
		want    string
		isLive  bool
	}{
		"ended": {
			planner.Desired{Simulations: sims{"s": next}}, planner.Current{Simulations: finished},
			"[{simulation.s create}]", false,
		},
		"scheduled": {
			planner.Desired{Simulations: sims{"s": nextArmed}}, planner.Current{Armed: sims{"s": oldArmed}},
			"simulation.s [x] [y]; [{simulation.s update}]", true,
		},
		"under another name": {
			planner.Desired{Simulations: sims{"t": next}},
			planner.Current{Simulations: runs{"s": {Phase: "running", Applied: old}}},
			"simulation.t [x] [y]; [{simulation.s delete} {simulation.t create}]", true,
		},
		"checks": {
			planner.Desired{Pools: map[string]planner.Pool{"p": {Endpoints: next.Endpoints}}},
			planner.Current{Pools: pools{"p": {Applied: planner.Pool{Endpoints: old.Endpoints}}}},
			"pool.p [x] [y]; [{pool.p update}]", true,
		},
		"spent items": {
			planner.Desired{Simulations: sims{"s": user}, Pools: map[string]planner.Pool{"p": {}}},
			planner.Current{Simulations: finished, Pools: pools{"p": {Spent: 3}}},
			"pool.p [x] [y]; [{simulation.s create}]", false,
		},
		"upstream": {
			planner.Desired{Dependencies: map[string]planner.Dependency{"d": {Upstream: "http://y"}}},
			planner.Current{Dependencies: map[string]planner.CurrentDependency{
				"d": {Applied: planner.Dependency{Upstream: "http://x"}},
			}},
			"dependency.d [http://x] [http://y]; [{dependency.d update}]", true,
		},
	} {
		p := planner.Diff(c.desired, c.current, now)
		if got := movesText(p); got != c.want || c.isLive != (len(p.Moves) > 0 && p.Moves[0].LeavesLiveTarget()) {
			t.Errorf("%s: got %s, want %s, which leaves a live target: %t", name, got, c.want, c.isLive)
		}
	}
}
