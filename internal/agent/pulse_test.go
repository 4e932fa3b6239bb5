package agent

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
)

func TestAnAgentIsReadyForNoRunUntilItHasRecoveredFromALapse(t *testing.T) {
	p := &pulse{
		agent:     &agent{process: new(process)},
		heartbeat: membership.NewHeartbeat(time.Now().Add(-2*time.Second), time.Second, false),
	}
	p.tell([]string{"run"}, nil, nil)
	if ready := p.next().Ready; len(ready) > 0 {
		t.Errorf("a lapsed agent is ready for %q", ready)
	}

	p.reckon(func(now time.Time) {
		p.heartbeat.Declare(now, 15*time.Second)
		p.heartbeat.Stored(now, now)
		p.heartbeat.HearCurrent(now, now)
		p.heartbeat.Recover(now)
	})
	if ready := p.next().Ready; !slices.Equal(ready, []string{"run"}) {
		t.Errorf("a recovered agent is ready for %q", ready)
	}
}
