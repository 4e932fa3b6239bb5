package apply

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/state"
)

// checkExport refuses, before anything is changed, an address that the embedded agent
// could not take. A cluster's agents are elsewhere, and answer for themselves.
func (c *commit) checkExport(stored *state.Records) error {
	asked := c.plan.Export.Planned
	if asked == "" || c.store.Shared() {
		return nil
	}
	address := cmp.Or(os.Getenv(agent.ExportEnv), asked)
	for _, a := range stored.Agents {
		// The agent lets go of its own port before it takes another.
		if a.Export.URL != "" && (portOf(a.Export.Address) == portOf(asked) || address != asked) {
			return nil
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf(`export "prometheus" cannot be served: %w; free the port, or change listen. Nothing was changed`, err)
	}
	return listener.Close()
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// announceExportFailures names, once each, the agents whose share is missing from the exported figures.
func (f *follower) announceExportFailures() {
	for _, id := range slices.Sorted(maps.Keys(f.stored.Agents)) {
		e := f.stored.Agents[id].Export
		if !f.destroys && e.Problem != "" && e.Address == f.stored.Workspace.Prometheus && !slices.Contains(f.exportFailures, id) {
			f.exportFailures = append(f.exportFailures, id)
			f.options.Watcher.Notice(fmt.Sprintf("Agent %s exports no metrics, so Prometheus lacks its share: %s.", id, e.Problem))
		}
	}
}
