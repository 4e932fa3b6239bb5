package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// otherAgentTimeout is how long to wait for the agent of another workspace, which may be frozen.
const otherAgentTimeout = time.Second

// listener is a host:port that an agent listens on. purpose says what for, and remedy how to choose another.
type listener struct{ address, purpose, remedy string }

const (
	remedyInFiles = "give each workspace a port of its own, with a variable that workspaces/NAME.simvars sets"
	listenEnv     = "SIMLOAD_LISTEN"
)

// CheckPorts fails if the agent of another embedded workspace listens where this one's would. prometheus is the address
// of the export, or "".
func (w *Workspace) CheckPorts(ctx context.Context, dependencies []*program.Dependency, prometheus string) error {
	wanted := w.apiListener()
	for _, d := range dependencies {
		wanted = append(wanted, listener{d.Listen, "dependency." + d.Name, remedyInFiles})
	}
	if address := os.Getenv(agent.PrometheusListenEnv); prometheus != "" && address != "" {
		wanted = append(wanted, listener{address, agent.PrometheusListenEnv, "give each workspace another value"})
	} else if prometheus != "" {
		wanted = append(wanted, listener{prometheus, `export "prometheus"`, remedyInFiles})
	}
	return w.checkListeners(ctx, wanted)
}

// apiListener returns the address that the environment gives the HTTP API, unless the agent is running already.
func (w *Workspace) apiListener() []listener {
	address := os.Getenv(listenEnv)
	if address == "" || store.AgentPID(w.Folder) != 0 {
		return nil
	}
	return []listener{{address, listenEnv, "give each workspace another value, or unset it"}}
}

func (w *Workspace) checkListeners(ctx context.Context, wanted []listener) error {
	if len(wanted) == 0 {
		return nil
	}
	for _, other := range w.OthersWithAgents() {
		for _, taken := range w.listenersOf(ctx, other) {
			i := slices.IndexFunc(wanted, func(l listener) bool { return sharePort(l.address, taken.address) })
			if i >= 0 {
				return fmt.Errorf("%s cannot listen on %s, since workspace %s uses that port for %s; %s",
					wanted[i].purpose, wanted[i].address, other, taken.purpose, wanted[i].remedy)
			}
		}
	}
	return nil
}

// listenersOf returns what the agent of an embedded workspace listens on. If that agent does not answer, the list is
// empty, and a clash is found only when the port is opened.
func (w *Workspace) listenersOf(ctx context.Context, name string) (taken []listener) {
	ctx, cancel := context.WithTimeout(ctx, otherAgentTimeout)
	defer cancel()
	s, err := store.DialAgent(ctx, w.Root.OfWorkspace(name), otherAgentTimeout)
	if err != nil {
		return nil
	}
	defer s.Close()
	stored, err := s.Read(ctx)
	if err != nil {
		return nil
	}
	return listenersIn(stored)
}

func listenersIn(stored *state.Records) (taken []listener) {
	for _, name := range slices.Sorted(maps.Keys(stored.Workspace.Dependencies)) {
		taken = append(taken, listener{address: stored.Workspace.Dependencies[name].Listen, purpose: "dependency." + name})
	}
	for _, a := range stored.Agents {
		if address, err := url.Parse(a.API.URL); err == nil {
			taken = append(taken, listener{address: address.Host, purpose: "its dashboard and HTTP API"})
		}
		if address, err := url.Parse(a.Prometheus.URL); err == nil {
			served := cmp.Or(address.Host, stored.Workspace.Prometheus)
			taken = append(taken, listener{address: served, purpose: `export "prometheus"`})
		}
	}
	return taken
}

// sharePort reports whether two addresses cannot both be listened on.
func sharePort(a, b string) bool {
	hostA, portA, errA := net.SplitHostPort(a)
	hostB, portB, errB := net.SplitHostPort(b)
	if errA != nil || errB != nil || portA != portB || portA == "0" {
		return false
	}
	isEveryHost := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return hostA == hostB || isEveryHost(hostA) || isEveryHost(hostB)
}
