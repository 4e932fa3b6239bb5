package agent

import (
	"os"
	"sync"

	"github.com/simload/simload/internal/base/environ"
	"github.com/simload/simload/internal/cluster/store"
)

// environments holds, in memory alone, what env() reads for each applied configuration. The choice
// for one configuration is made once: it is what its apply handed over or, failing that, the agent's
// own environment. That is so in a cluster, and for a pool that was applied before this agent started.
type environments struct {
	mu sync.Mutex
	// byConfig is by the digest of the sources. A nil entry stands for the agent's own environment.
	byConfig map[string]*environ.Environment
}

// choose makes the choice for a configuration unless it has been made, and returns it.
func (es *environments) choose(config string, offered *environ.Environment) *environ.Environment {
	es.mu.Lock()
	defer es.mu.Unlock()
	if chosen, made := es.byConfig[config]; made {
		return chosen
	}
	if es.byConfig == nil {
		es.byConfig = map[string]*environ.Environment{}
	}
	es.byConfig[config] = offered
	return offered
}

// lookup returns what serves env() for a configuration.
func (es *environments) lookup(config string) func(string) (string, bool) {
	if handed := es.choose(config, nil); handed != nil {
		return handed.Lookup
	}
	return os.LookupEnv
}

func (es *environments) compare(request store.EnvironmentRequest) []string {
	var offered *environ.Environment
	if request.Adopt {
		offered = &request.Environment
	}
	if handed := es.choose(request.Config, offered); handed != nil {
		return handed.Differences(request.Environment)
	}
	own := request.Environment.Selection.Capture(os.Environ(), os.LookupEnv)
	return own.Differences(request.Environment)
}

// serveEnvironments lets commands hand over their values. The embedded agent calls it before any can connect.
func (m *member) serveEnvironments() error {
	return m.store.ServeEnvironments(m.programs.environments.compare)
}
