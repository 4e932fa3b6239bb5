package test

import (
	"sync"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/load/engine"
)

// incidentLog is an acceptance.IncidentRecorder that the runner's loop writes and a command reads.
type incidentLog struct {
	mu       sync.Mutex
	recorder acceptance.IncidentRecorder
}

func (l *incidentLog) observe(e engine.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recorder.Observe(e)
}

func (l *incidentLog) take() []acceptance.Incident {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recorder.Take()
}
