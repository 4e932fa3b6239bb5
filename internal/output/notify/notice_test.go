package notify

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/traffic"
)

func TestATargetsPeakKeepsWithinTheLimits(t *testing.T) {
	riders := &compile.Population{Name: "riders", Load: traffic.Constant(5), Target: &compile.Target{}, MaxClients: 1000}
	for limit, want := range map[int]int{0: 1000, 50: 50, 5000: 1000} {
		s := &compile.Simulation{End: time.Minute, Limits: compile.Limits{MaxClients: limit}, Populations: []*compile.Population{riders}}
		if got := expect(s, time.Unix(0, 0)).Peak["riders"].MaxClients; got != want {
			t.Errorf("with a limit of %d: got a peak of %d, want %d", limit, got, want)
		}
	}
}
