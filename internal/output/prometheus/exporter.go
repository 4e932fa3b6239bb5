// Package prometheus serves one agent's share of the figures to Prometheus.
package prometheus

import (
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	transferTimeout = 30 * time.Second
	// mostScrapes bounds what scraping can take from the load.
	mostScrapes = 4
)

// Exporter adds up samples, and serves the sums. It is safe for concurrent use.
type Exporter struct {
	listener net.Listener
	server   *http.Server

	mu sync.Mutex
	// simulations are by name, and runs by id.
	simulations, runs map[string]*simulation
}

// Listen starts to serve /metrics at a host:port.
func Listen(address string) (*Exporter, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	e := &Exporter{listener: listener, simulations: map[string]*simulation{}}
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(e)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: mostScrapes}))
	e.server = &http.Server{Handler: mux, ReadTimeout: transferTimeout, WriteTimeout: transferTimeout}
	go e.server.Serve(listener) //nolint:errcheck // it ends with Close
	return e, nil
}

// URL is where the metrics are.
func (e *Exporter) URL() string { return "http://" + e.listener.Addr().String() + "/metrics" }

// Close lets go of the address.
func (e *Exporter) Close() {
	e.server.Close()
	e.listener.Close()
}

// SetWorkspace learns which runs there are, and forgets the simulations that have left the workspace.
func (e *Exporter) SetWorkspace(w *state.Workspace) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.simulations, func(name string, _ *simulation) bool { return w.Latest(name) == nil })
	runs := map[string]*simulation{}
	for _, o := range w.Specs {
		s := e.simulations[o.Simulation]
		if s == nil {
			s = newSimulation()
			e.simulations[o.Simulation] = s
		}
		if runs[o.Run] = s; e.runs[o.Run] == nil {
			s.keep(o.Declared)
		}
	}
	e.runs = runs
}

// AddSample counts a sample of a run that Follow has been told of.
func (e *Exporter) AddSample(sample metrics.Sample) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.runs[sample.Run]; s != nil {
		s.add(sample)
	}
}
