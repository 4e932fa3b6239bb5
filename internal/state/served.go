package state

import (
	"cmp"
	"slices"
)

// DependencySpec asks every agent to serve a dependency's proxy.
type DependencySpec struct {
	Listen   string `json:"listen"`
	Upstream string `json:"upstream"`
	// Digest changes with any setting, and Config is that of the sources which hold them.
	Digest string `json:"digest"`
	Config string `json:"config"`
	// Serial is the workspace's when the order was last changed.
	Serial int64 `json:"serial"`
}

// Proxies is an agent's word on the dependencies that it serves.
type Proxies struct {
	// Process tells them from other agents', and outlasts an incarnation as they do.
	// It is empty for an agent that cannot have any, as in a rehearsal.
	Process string `json:"process"`
	// Status is by dependency, and Runs by run.
	Status map[string]ProxyStatus `json:"served,omitempty"`
	Runs   map[string]FaultReport `json:"runs,omitempty"`
}

// ProxyStatus is an agent's answer to a DependencySpec.
type ProxyStatus struct {
	Serial int64  `json:"serial"`
	Listen string `json:"listen"`
	// Problem says why the proxy is not as ordered.
	Problem string `json:"problem,omitempty"`
}

// Acknowledged says whether every agent has answered an order, and if so, why some machine
// does not serve it. Agents on one machine share its ports, so one of them is enough.
func (o DependencySpec) Acknowledged(name string, agents []*Agent) (answered bool, problem string) {
	serves := func(a *Agent) bool { return a.Proxies.Status[name].Problem == "" }
	agents = slices.DeleteFunc(slices.Clone(agents), func(a *Agent) bool { return a.Gone || a.Leaving })
	slices.SortFunc(agents, func(a, b *Agent) int { return cmp.Compare(a.ID, b.ID) })
	for _, a := range agents {
		served := a.Proxies.Status[name]
		if served.Serial != o.Serial {
			return false, ""
		}
		if problem == "" && !slices.ContainsFunc(agents, func(peer *Agent) bool { return peer.Host == a.Host && serves(peer) }) {
			problem = "dependency." + name + " is not served on " + a.Host + ": " + served.Problem
		}
	}
	return len(agents) > 0, problem
}
