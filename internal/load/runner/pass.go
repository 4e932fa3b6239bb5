package runner

import (
	"time"

	"github.com/simload/simload/internal/load/engine"
)

// StartPass is engine.Engine.StartPass. The pass's Done is called on the loop, and must not block.
func (r *Runner) StartPass(id string, rev engine.Revision, pass engine.Pass) {
	r.post(func(l *loop, now time.Duration) { l.engine.StartPass(now, id, rev, pass) })
}
