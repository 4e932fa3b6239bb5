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

// What agents can carry, from docs/performance.md.
const (
	sessionsPerCore = 20_000 // a second, of one request each
	clientsPerCore  = 500_000
	// portsPerHost is Linux's default range, for connections to one address.
	portsPerHost = 28_232
	// spareDescriptors are a provider's own.
	spareDescriptors = 64
)

// demand is the most that a configuration asks of its agents, were every peak to come at once.
type demand struct {
	clients, sessionsPerSecond float64
	// connections counts the clients that keep one of their own.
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
			if clients += peak; p.Pace > 0 {
				sessions += peak / p.Pace.Seconds()
			}
		}
		if limit := sim.Limits.MaxClients; limit > 0 {
			clients = min(clients, float64(limit))
		}
		if limit := sim.Limits.MaxPerSecond; limit > 0 {
			sessions = min(sessions, limit)
		}
		if d.clients, d.sessionsPerSecond = d.clients+clients, d.sessionsPerSecond+sessions; connectsPerClient(sim) {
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

// shortages says in what ways some agents look too few. Shards are dealt evenly,
// so it is the weakest that counts, and agents on one host share its cores and ports.
func (d demand) shortages(agents []*state.Agent) (found []string) {
	onHost := map[string]float64{}
	for _, a := range agents {
		onHost[a.Host]++
	}
	n := float64(len(agents))
	check := func(asked float64, what, bound string, each func(a *state.Agent) float64) {
		capacity := asked
		for _, a := range agents {
			if carries := each(a); carries > 0 { // 0 is unknown
				capacity = min(capacity, carries*n)
			}
		}
		if asked > capacity {
			found = append(found, fmt.Sprintf("The peak is %s %s, and the agents' %s allow about %s.", termfmt.Count(int64(asked)), what, bound, termfmt.Count(int64(capacity))))
		}
	}
	cores := func(a *state.Agent) float64 { return float64(a.Cores) / onHost[a.Host] }
	check(d.sessionsPerSecond, "sessions a second", "cores", func(a *state.Agent) float64 { return cores(a) * sessionsPerCore })
	check(d.clients, "clients", "cores", func(a *state.Agent) float64 { return min(cores(a)*clientsPerCore, program.MaxClientsPerAgent) })
	check(d.connections, "per_client connections", "limits on open files (ulimit -n)", func(a *state.Agent) float64 { return float64(a.Descriptors - spareDescriptors) })
	check(d.connections, "per_client connections", "ports, in Linux's default range,", func(a *state.Agent) float64 { return portsPerHost / onHost[a.Host] })
	return found
}

// fleetWarnings are those of a plan for some live agents.
func fleetWarnings(prog *program.Program, agents []*state.Agent, b state.Backend) (warnings hcl.Diagnostics) {
	agents = slices.DeleteFunc(slices.Clone(agents), func(a *state.Agent) bool { return a.Leaving || a.Refused != "" })
	if len(agents) == 0 {
		return warnings.Append(&hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "No agents",
			Detail: termfmt.Safe(fmt.Sprintf("No agent is ready in %s, and nothing runs without one. Start some with `simload agent %s`.", b, workspace.BackendFlags(b))),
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
