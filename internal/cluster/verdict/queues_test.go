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
