package agent

import (
	"cmp"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/prometheus"
	"github.com/simload/simload/internal/state"
)

// ExportEnv gives one agent an address of its own, in place of the export block's.
const ExportEnv = "SIMLOAD_PROMETHEUS_LISTEN"

// export outlasts an incarnation, so that its counters do. Only the member changes it.
type export struct {
	serving  atomic.Pointer[prometheus.Exporter]
	standing state.Export
}

func (e *export) add(s metrics.Sample) {
	if serving := e.serving.Load(); serving != nil {
		serving.AddSample(s)
	}
}

func (e *export) close() {
	if serving := e.serving.Swap(nil); serving != nil {
		serving.Close()
	}
}

// open moves to an address, or to none.
func (e *export) open(asked string) {
	e.close()
	if e.standing = (state.Export{Address: asked}); asked == "" {
		return
	}
	serving, err := prometheus.Listen(cmp.Or(os.Getenv(ExportEnv), asked))
	if err != nil {
		e.standing.Problem = fmt.Sprintf("%v; free the port, or give the agent its own in %s", err, ExportEnv)
		return
	}
	e.serving.Store(serving)
	e.standing.URL = serving.URL()
}

// reconcileExport stops no load over a port that is taken. It tries again whenever the records change.
func (m *member) reconcileExport(w *state.Workspace) {
	e := &m.export
	if was := e.standing; was.Address != w.Prometheus || was.Problem != "" {
		if e.open(w.Prometheus); e.standing.Problem != "" && e.standing != was {
			m.log.Printf("agent %s exports no metrics: %s", m.id, e.standing.Problem)
		}
	}
	if serving := e.serving.Load(); serving != nil {
		serving.SetWorkspace(w)
	}
	if m.pulse.standing().Export != e.standing {
		m.pulse.amend(func(a *state.Agent) { a.Export = e.standing })
	}
}
