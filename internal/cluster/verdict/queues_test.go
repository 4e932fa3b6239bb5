package verdict

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestLostValuesFailARunWhateverItsThresholdsSay(t *testing.T) {
	const name = `shop["eu"].orders`
	for blocks, wantFailed := range map[string]int{"": 1, `threshold "delivered" { condition = true }`: 0} {
		p := healthyPair()
		*p.totals.Metrics.Queue(name) = metrics.Queue{Put: 10, Taken: 7}
		p.run.QueueAccounts = map[string]state.QueueAccount{name: {Lost: 3}}
		failed := p.judge(t, blocks)
		if p.run.Result != state.ResultFailed || !strings.Contains(p.run.Reason, "queue."+name+" lost 3 of its values") {
			t.Errorf("with %q, the run is %s: %s", blocks, p.run.Result, p.run.Reason)
		}
		if len(failed) != wantFailed {
			t.Fatalf("with %q, these failed: %+v", blocks, failed)
		}
		const condition = `metrics.queue["shop[\"eu\"].orders"].lost == 0`
		if wantFailed > 0 && (failed[0].Name != program.DeliveredThreshold || failed[0].Condition != condition) {
			t.Errorf("got %+v, want %s", failed[0], condition)
		}
	}
}

func TestATakerThatGotNothingIsNotHiddenByOneThatDid(t *testing.T) {
	for taken, want := range []int{1, 0} {
		p := healthyPair()
		m := &p.totals.Metrics
		*m.Queue("q") = metrics.Queue{Put: 30, Taken: 30, Waits: 34}
		*m.Taker("q", metrics.TakerKey{Population: "large", Action: "work"}) = metrics.Taker{Taken: 30, Unmet: 32}
		*m.Taker("q", metrics.TakerKey{Population: "small", Action: "rare"}) = metrics.Taker{Taken: int64(taken), Unmet: 2}
		stored, err := m.MarshalBinary()
		if err != nil || m.UnmarshalBinary(stored) != nil {
			t.Fatal("the metrics could not be stored and read:", err)
		}
		failed := p.judge(t, "")
		if len(failed) != want || want > 0 && (failed[0].Verdict != state.NoData || p.run.Result == state.ResultPassed ||
			failed[0].Condition != "metrics.population.small.action.rare.ok > 0") {
			t.Errorf("with %d taken, the run is %s: %+v", taken, p.run.Result, failed)
		}
	}
}

func TestStarvedSessionsFailOnlyAPopulationWithTotalSessions(t *testing.T) {
	p := healthyPair()
	p.totals.Metrics.Sessions("large").Starved = 20
	if failed := p.judge(t, ""); len(failed) > 0 {
		t.Errorf("without total_sessions, these failed: %+v", failed)
	}
	p.sessions.Completed, p.sessions.Interrupted, p.sessions.Starved = 951, 49, 49
	failed := p.judge(t, "")
	if len(failed) != 1 || failed[0].Condition != "metrics.population.small.sessions.starved == 0" {
		t.Errorf("with total_sessions, these failed: %+v", failed)
	}
	p.run.Stop = &state.Stop{Early: true, Starved: true}
	if failed := p.judge(t, ""); len(failed) != 1 || failed[0].Verdict != state.NoData {
		t.Errorf("in a run that was stopped as starved, these failed: %+v", failed)
	}
}
