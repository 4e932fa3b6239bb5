package runner

import (
	"errors"
	"os"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/host"
)

// PrepareOptions says what a revision is being prepared for.
type PrepareOptions struct {
	Run  string
	Seed int64
	// Serial orders applies, so that an earlier one's settings never replace a later one's.
	Serial int64
	// Binaries are those of the outside providers, by name.
	Binaries map[string]host.Binary
}

// Prepare readies the providers and shared clients for a revision of a run, and
// fills in its bindings. Provider settings take effect at once, for every run.
// A run has one Prepare at a time.
func (r *Runner) Prepare(p PrepareOptions, rev *engine.Revision) (err error) {
	if err = r.providers.bind(p, rev); err != nil {
		// A provider may quote what it refuses.
		return redact.Error(err, rev.Simulation.SecretsWithEnv(os.LookupEnv))
	}
	prepared, revision := make(chan error, 1), *rev
	r.post(func(l *loop, now time.Duration) {
		l.preparing[p.Run] = prepared
		if l.engine.Prepare(now, p.Run, p.Seed, revision); l.halted {
			l.engine.Halt(now)
		}
	})
	select {
	case err = <-prepared:
		return err
	case <-r.done:
		return errors.New("the agent has stopped")
	}
}
