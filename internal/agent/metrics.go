package agent

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/prometheus"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// PrometheusListenEnv gives one agent its own listen address for Prometheus, in place of the one in the export block.
const PrometheusListenEnv = "SIMLOAD_PROMETHEUS_LISTEN"

// gaugeWindow is the time over which CPU is averaged, and for which a run's lag is shown without a newer sample.
const gaugeWindow = 2 * time.Second

// exporter serves the agent's share of the figures to Prometheus. Its counters outlast an incarnation.
type exporter struct {
	server atomic.Pointer[prometheus.Exporter]
	// lastSample is the id of the last sample that was added. Storing a sample may succeed twice.
	lastSample atomic.Pointer[string]
	// workspaces passes the latest workspace record to a goroutine, since listening may block on a name lookup.
	workspaces chan *state.Workspace
	// status belongs to that goroutine.
	status state.PrometheusStatus
}

// start runs the exporter's goroutine, which calls report with its status after each workspace record.
func (e *exporter) start(logger *log.Logger, report func(state.PrometheusStatus)) {
	e.workspaces = make(chan *state.Workspace, 1)
	go func() {
		defer e.stopServer()
		for w := range e.workspaces {
			e.reconcile(w, logger)
			report(e.status)
		}
	}()
}

func (e *exporter) setWorkspace(w *state.Workspace) {
	select {
	case <-e.workspaces:
	default:
	}
	e.workspaces <- w
}

func (e *exporter) close() {
	close(e.workspaces)
	e.stopServer()
}

func (e *exporter) addSample(id string, s metrics.Sample) {
	last := e.lastSample.Swap(&id)
	if server := e.server.Load(); server != nil && (last == nil || *last != id) {
		server.AddSample(s)
	}
}

func (e *exporter) stopServer() {
	if server := e.server.Swap(nil); server != nil {
		server.Close()
	}
}

// reconcile listens on the workspace's Prometheus address. A port that is in use stops no load, and is retried.
func (e *exporter) reconcile(w *state.Workspace, logger *log.Logger) {
	if old := e.status; old.Address != w.Prometheus || old.Problem != "" {
		e.listen(w.Prometheus)
		if e.status.Problem != "" && e.status != old {
			logger.Printf("the agent exports no metrics: %s", e.status.Problem)
		}
	}
	if server := e.server.Load(); server != nil {
		server.SetWorkspace(w)
	}
}

func (e *exporter) listen(address string) {
	e.stopServer()
	e.status = state.PrometheusStatus{Address: address}
	if address == "" {
		return
	}
	server, err := prometheus.Listen(cmp.Or(os.Getenv(PrometheusListenEnv), address))
	if err != nil {
		e.status.Problem = fmt.Sprintf("%v; free the port, or give the agent its own in %s", err, PrometheusListenEnv)
		return
	}
	e.server.Store(server)
	e.status.URL = server.URL()
}

// gauges measure how hard the process is working, for its heartbeats.
type gauges struct {
	mu sync.Mutex
	// cpu is the share of the cores used in the window before measuredAt, and cpuTime the process's total at that time.
	cpu        float64
	measuredAt time.Time
	cpuTime    time.Duration
	// lags are by run.
	lags map[string]lag
}

// lag is the 99th percentile of how late a run's work was in one sample, in milliseconds.
type lag struct {
	p99 *float64
	at  time.Time
}

func (g *gauges) addSample(s metrics.Sample) {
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

// addTo returns a heartbeat with the gauges filled in. Its lag is the largest of any run.
func (g *gauges) addTo(a state.Agent) *state.Agent {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	a.Descriptors = Descriptors()
	if elapsed := now.Sub(g.measuredAt); elapsed >= gaugeWindow {
		used := host.CPUUsed()
		if !g.measuredAt.IsZero() {
			cores := min(a.Cores, runtime.GOMAXPROCS(0)) // SIMLOAD_WORKERS may name more than there are
			g.cpu = min((used-g.cpuTime).Seconds()/elapsed.Seconds()/float64(cores), 1)
		}
		g.measuredAt, g.cpuTime = now, used
	}
	a.CPU = g.cpu
	maps.DeleteFunc(g.lags, func(_ string, l lag) bool { return now.Sub(l.at) > gaugeWindow })
	for _, l := range g.lags {
		if a.LagMillis == nil || *l.p99 > *a.LagMillis {
			a.LagMillis = l.p99
		}
	}
	return &a
}
