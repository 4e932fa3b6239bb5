package agent

import (
	"maps"
	"runtime"
	"sync"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// gaugeSpan is what CPU is averaged over, and how long a run's lag stands without a newer sample.
const gaugeSpan = 2 * time.Second

// gauges tell how hard the agent is working.
type gauges struct {
	mu sync.Mutex
	// cpu is the share of the cores over the span that ended at since, when used was the total.
	cpu   float64
	since time.Time
	used  time.Duration
	// lags are by run.
	lags map[string]lag
}

type lag struct {
	p99 *float64
	at  time.Time
}

func (g *gauges) hear(s metrics.Sample) {
	p99 := s.Metrics.Lag().P99
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lags == nil {
		g.lags = map[string]lag{}
	}
	if p99 != nil {
		g.lags[s.Run] = lag{p99, time.Now()}
	}
}

// read fills in a heartbeat. Its lag is that of the run which has the most.
func (g *gauges) read(a *state.Agent) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	a.Cores = runtime.GOMAXPROCS(0) // which follows a container's limit
	a.Descriptors = Descriptors()
	if span := now.Sub(g.since); span >= gaugeSpan {
		used := host.CPUUsed()
		if !g.since.IsZero() {
			g.cpu = min((used-g.used).Seconds()/span.Seconds()/float64(a.Cores), 1)
		}
		g.since, g.used = now, used
	}
	a.CPU = g.cpu
	maps.DeleteFunc(g.lags, func(_ string, l lag) bool { return now.Sub(l.at) > gaugeSpan })
	for _, l := range g.lags {
		if a.LagMillis == nil || *l.p99 > *a.LagMillis {
			a.LagMillis = l.p99
		}
	}
}
