package try

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
)

// parsePuts returns, by queue, the values of the -put flags. A value is JSON, or else a string. No error quotes a
// value, which may be a secret.
func parsePuts(puts []string, sim *program.Simulation) (map[string][]value.Value, error) {
	var takenFrom []string
	for _, use := range sim.Queues {
		if use.Takes {
			takenFrom = append(takenFrom, use.Name)
		}
	}
	values := map[string][]value.Value{}
	for _, put := range puts {
		name, text, found := strings.Cut(put, "=")
		name = strings.TrimPrefix(name, "queue.")
		x := value.String(text)
		if json.Valid([]byte(text)) {
			x = value.Parse(text)
		}
		switch err := program.CheckQueuedValue(x); {
		case !found || x.IsNull():
			return nil, errors.New("-put takes the name of a queue and a value other than null, such as -put issues=42")
		case !slices.Contains(takenFrom, name):
			return nil, fmt.Errorf("-put: the session takes from no queue named %q.%s", name, suggest.Hint(name, takenFrom))
		case err != nil:
			return nil, fmt.Errorf("-put %s: %w", name, err)
		}
		values[name] = append(values[name], x)
	}
	return values, nil
}

func (x *execution) preloadQueues(e *engine.Engine, now time.Duration) {
	for name, values := range x.values {
		e.Queues().Preload(name, values, now)
	}
}
