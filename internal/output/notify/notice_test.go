package notify

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

func TestATargetsPeakKeepsWithinTheLimits(t *testing.T) {
	riders := &program.Population{Name: "riders", Load: traffic.Constant(5), Target: &program.Target{}, MaxClients: 1000}
	for limit, want := range map[int]int{0: 1000, 50: 50, 5000: 1000} {
		s := &program.Simulation{
			End: time.Minute, Limits: program.Limits{MaxClients: limit}, Populations: []*program.Population{riders},
		}
		if got := expectedLoad(s, time.Unix(0, 0)).Peak["riders"].MaxClients; got != want {
			t.Errorf("with a limit of %d: got a peak of %d, want %d", limit, got, want)
		}
	}
}
