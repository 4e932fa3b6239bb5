package agent

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/otlp"
	"github.com/simload/simload/internal/state"
)

// otlpExport sends the agent's spans and its share of the figures to a collector. It outlasts an incarnation.
type otlpExport struct {
	*otlp.Exporter
	// config is the digest of the sources that have the block, or "". It belongs to the goroutine that steps the node.
	config string
	// lastSample is the id of the last sample that was added. Storing a sample may succeed twice.
	lastSample atomic.Pointer[string]
}

// setWorkspace follows the applied block and runs. It does not wait.
func (e *otlpExport) setWorkspace(w *state.Workspace, programs *programs) {
	e.SetRuns(w)
	config := w.OTLP.Config
	if config == e.config {
		return
	}
	e.config = config
	if config == "" {
		e.Configure(nil)
		return
	}
	e.Configure(func(ctx context.Context) (*otlp.Settings, error) {
		c, err := programs.load(ctx, config)
		if err != nil {
			return nil, err
		}
		if c.program.OTLP == nil {
			return nil, errors.New(`the applied configuration has no export "otlp"`)
		}
		return otlp.Resolve(c.program.OTLP, c.getenv)
	})
}

// addSample exports a sample that is in the store, and so in the report. After a run's last one it starts the flush,
// whose result it posts to the node.
func (e *otlpExport) addSample(id string, s metrics.Sample, post func(node.Event)) {
	last := e.lastSample.Swap(&id)
	if last != nil && *last == id {
		return
	}
	e.AddSample(s)
	if s.Export.Flushing {
		e.Flush(s.Run, func(d state.Dropped) { post(node.ExportFlushed{Agent: s.Agent, Run: s.Run, Dropped: d}) })
	}
}
