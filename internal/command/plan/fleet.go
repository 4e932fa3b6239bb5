package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// The capacity of agents, from docs/performance.md.
const (
	sessionsPerCore = 20_000 // a second, of one request each
	clientsPerCore  = 500_000
	// portsPerHost is Linux's default range, for connections to one address.
	portsPerHost = 28_232
	// spareDescriptors are the file descriptors that a provider needs apart from its connections.
	spareDescriptors = 64
)

// demand is the load that a configuration would put on its agents if all its peaks came at once.
type demand struct {
	clients, sessionsPerSecond float64
	// connections counts the clients that have a connection of their own.
	connections float64
}

func peakDemand(prog *program.Program) (d demand) {
	for _, sim := range prog.Simulations {
		var clients, sessions float64
		for _, p := range sim.Populations {
			peak := p.Load.Peak(sim.End)
			if p.Model == program.Open {
				sessions += peak
				continue
			}
			peak = min(peak, float64(p.MaxClients))
			clients += peak
			if p.Pace > 0 {
				sessions += peak / p.Pace.Seconds()
			}
		}
		if ceiling := sim.Limits.MaxClients; ceiling > 0 {
			clients = min(clients, float64(ceiling))
		}
		if ceiling := sim.Limits.MaxPerSecond; ceiling > 0 {
			sessions = min(sessions, ceiling)
		}
		d.clients += clients
		d.sessionsPerSecond += sessions
		if connectsPerClient(sim) {
			d.connections += clients
		}
	}
	return d
}

func connectsPerClient(sim *program.Simulation) bool {
	return slices.ContainsFunc(sim.Definitions, func(d program.Definition) bool {
		return strings.HasPrefix(d.Address, "provider.") && slices.ContainsFunc(d.Settings, func(s program.Setting) bool {
			return s.Name == "connections" && s.Text == `"per_client"`
		})
	})
}

// shortages returns a sentence for each resource of which the agents have too little. Shards are assigned
// evenly, so the weakest agent sets the limit. Agents on one host share its cores and ports.
func (d demand) shortages(agents []*state.Agent) (found []string) {
	onHost := map[string]float64{}
	for _, a := range agents {
		onHost[a.Host]++
	}
	check := func(needed float64, unit, resource string, perAgent func(*state.Agent) float64) {
		available := needed
		for _, a := range agents {
			if n := perAgent(a); n > 0 { // 0 means unknown
				available = min(available, n*float64(len(agents)))
			}
		}
		if needed > available {
			found = append(found, fmt.Sprintf("The peak is %s %s, and the agents' %s allow about %s.",
				termfmt.Count(int64(needed)), unit, resource, termfmt.Count(int64(available))))
		}
	}
	cores := func(a *state.Agent) float64 { return float64(a.Cores) / onHost[a.Host] }
	sessions := func(a *state.Agent) float64 { return cores(a) * sessionsPerCore }
	clients := func(a *state.Agent) float64 { return min(cores(a)*clientsPerCore, program.MaxClientsPerAgent) }
	files := func(a *state.Agent) float64 { return float64(a.Descriptors - spareDescriptors) }
	ports := func(a *state.Agent) float64 { return portsPerHost / onHost[a.Host] }
	check(d.sessionsPerSecond, "sessions a second", "cores", sessions)
	check(d.clients, "clients", "cores", clients)
	check(d.connections, "per_client connections", "limits on open files (ulimit -n)", files)
	check(d.connections, "per_client connections", "ports, in Linux's default range,", ports)
	return found
}

// fleetWarnings warns if the live agents are too few for a program.
func fleetWarnings(prog *program.Program, agents []*state.Agent, b state.Backend) (warnings hcl.Diagnostics) {
	agents = slices.DeleteFunc(slices.Clone(agents), func(a *state.Agent) bool { return a.Leaving || a.Refused != "" })
	if len(agents) == 0 {
		return warnings.Append(&hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "No agents",
			Detail: termfmt.Safe(fmt.Sprintf("No agent is ready in %s, and nothing runs without one. "+
				"Start some with `simload agent %s`.", b, workspace.BackendFlags(b))),
		})
	}
	if found := peakDemand(prog).shortages(agents); len(found) > 0 {
		return warnings.Append(&hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "Too few agents for this load",
			Detail: strings.Join(found, " ") + " Add agents on more machines, or ask for less.",
		})
	}
	return nil
}
