package state

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Fault is a simulation's fault block: for a period, a percentage of the calls to one dependency fail.
type Fault struct {
	Name       string    `json:"name"`
	Dependency string    `json:"dependency"`
	Kind       FaultKind `json:"kind"`
	// Status is an HTTP status, or 0 for the kind's default. Delay is only set for FaultDelay.
	Status  int           `json:"status,omitempty"`
	Delay   time.Duration `json:"delay_ns,omitempty"`
	Percent float64       `json:"percent"`
	// After is on the run's clock. If Lasts is 0, the fault lasts until the run drains.
	After time.Duration `json:"after_ns"`
	Lasts time.Duration `json:"lasts_ns"`
	// AllTraffic also applies the fault to calls whose X-Simload-Run header does not name this run.
	AllTraffic bool `json:"all_traffic,omitempty"`
	// Removed is set if a later apply removed the fault block while the run was in progress.
	Removed bool `json:"removed,omitempty"`
}

// FaultJSON is the form of a Fault in the JSON of plans and reports.
type FaultJSON struct {
	Dependency string  `json:"dependency"`
	Kind       string  `json:"kind"`
	Status     int     `json:"status,omitempty"`
	DelayS     float64 `json:"delay_s,omitempty"`
	Percent    float64 `json:"percent"`
	AfterS     float64 `json:"after_s"`
	// LastsS is nil if it lasts until the run drains.
	LastsS *float64 `json:"lasts_s"`
	// Traffic is "run" or "all".
	Traffic string `json:"traffic"`
}

// JSON converts the fault for a plan or a report.
func (f Fault) JSON() FaultJSON {
	converted := FaultJSON{
		Dependency: f.Dependency, Kind: string(f.Kind), Status: f.Status, DelayS: f.Delay.Seconds(),
		Percent: f.Percent, AfterS: f.After.Seconds(), Traffic: "run",
	}
	if f.Lasts > 0 {
		converted.LastsS = new(f.Lasts.Seconds())
	}
	if f.AllTraffic {
		converted.Traffic = "all"
	}
	return converted
}

// mergeFaults returns the faults of both lists, sorted by name. Those that are only in earlier are marked Removed.
func mergeFaults(earlier, later []Fault) []Fault {
	combined := slices.Clone(later)
	for _, f := range earlier {
		f.Removed = true
		combined = append(combined, f)
	}
	slices.SortStableFunc(combined, func(a, b Fault) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(combined, func(a, b Fault) bool { return a.Name == b.Name })
}

// Interval is a period on a run's clock.
type Interval struct {
	At    time.Duration `json:"at_ns"`
	Until time.Duration `json:"until_ns"`
}

// FaultStats counts one fault's effects at a proxy. Odd JSON keys in this file keep the spelling of stored format 1.
type FaultStats struct {
	// Intervals are the periods in which the fault was active, in order.
	Intervals []Interval `json:"spells,omitempty"`
	// Of the Calls in those periods, Eligible had an X-Simload-Run header or needed none, and Injected got the fault.
	Calls    int64 `json:"calls"`
	Eligible int64 `json:"eligible"`
	Injected int64 `json:"touched"`
	// Overflowed counts the calls that were refused, or not delayed, because the proxy was at capacity.
	Overflowed int64 `json:"overflowed,omitempty"`
	// Crashes counts the proxy's crashes in those periods. Each loses the most recent counts.
	Crashes int `json:"crashes,omitempty"`
}

// Plus returns the sum of two proxies' stats, with overlapping intervals merged.
func (t FaultStats) Plus(other FaultStats) FaultStats {
	sum := FaultStats{
		Calls: t.Calls + other.Calls, Eligible: t.Eligible + other.Eligible, Injected: t.Injected + other.Injected,
		Overflowed: t.Overflowed + other.Overflowed, Crashes: t.Crashes + other.Crashes,
	}
	combined := slices.Concat(t.Intervals, other.Intervals)
	slices.SortFunc(combined, func(a, b Interval) int { return cmp.Compare(a.At, b.At) })
	for _, s := range combined {
		if last := len(sum.Intervals) - 1; last >= 0 && s.At <= sum.Intervals[last].Until {
			sum.Intervals[last].Until = max(sum.Intervals[last].Until, s.Until)
		} else {
			sum.Intervals = append(sum.Intervals, s)
		}
	}
	return sum
}

// FaultReport is an agent's report on the faults of one run.
type FaultReport struct {
	// Stats are by fault, and cover the whole run.
	Stats map[string]FaultStats `json:"tolls,omitempty"`
	// Final is set once the faults have been removed permanently, so that Stats will not change.
	Final bool `json:"over,omitempty"`
}

// FaultTotal returns the sum of a fault's stats over all agents.
func (r *Run) FaultTotal(fault string) (sum FaultStats) {
	for _, byFault := range r.FaultStats {
		sum = sum.Plus(byFault[fault])
	}
	return sum
}

// FaultVerdict returns Passed if a fault affected at least one call, and "" if it was removed before it did.
func (r *Run) FaultVerdict(f Fault) Verdict {
	switch {
	case r.FaultTotal(f.Name).Injected > 0:
		return Passed
	case f.Removed:
		return ""
	}
	return NoData.InPhase(r.Phase)
}

// FaultKind is a way for a call to fail.
type FaultKind string

// The kinds of fault, with what an HTTP caller sees.
const (
	FaultError       FaultKind = "error"        // status 500, or Fault.Status
	FaultReset       FaultKind = "reset"        // a reset connection or stream
	FaultTimeout     FaultKind = "timeout"      // no response, or a 504 in a test's isolated stage
	FaultOpenCircuit FaultKind = "open_circuit" // the 503 of a service mesh whose circuit breaker is open
	FaultDelay       FaultKind = "delay"        // the real response, after Fault.Delay
)

// FaultKinds lists every kind, in the manual's order.
var FaultKinds = []FaultKind{FaultError, FaultReset, FaultTimeout, FaultOpenCircuit, FaultDelay}

// Dependency configures a proxy between the service under test and a dependency. Equal values can share a proxy.
type Dependency struct {
	Name string `json:"name"`
	// Listen is a host and a port. The host is never empty.
	Listen string `json:"listen"`
	// Upstream is a URL, which holds no secret.
	Upstream string `json:"upstream"`
	// PreserveHost forwards the caller's Host header instead of the upstream's host.
	PreserveHost bool `json:"preserve_host,omitempty"`
	// TLS is the tls block as JSON, or "". It may hold a private key, so it is never stored or shown.
	TLS string `json:"-"`
}

// DependencySpec asks every agent to serve a dependency's proxy.
type DependencySpec struct {
	Listen   string `json:"listen"`
	Upstream string `json:"upstream"`
	// Digest is a digest of all the dependency's settings, and Config that of the sources that hold them.
	Digest string `json:"digest"`
	Config string `json:"config"`
	// Serial is Workspace.Serial when the spec last changed. Agents acknowledge the spec by repeating it in ProxyStatus.
	Serial int64 `json:"serial"`
}

// Proxies is an agent's report on the dependency proxies that it runs.
type Proxies struct {
	// Process is an id for the agent's process. Unlike the agent's id, it survives a new incarnation, as the proxies do.
	// It is empty for an agent that cannot run proxies, as in a rehearsal.
	Process string `json:"process"`
	// Status is by dependency, and Runs by run.
	Status map[string]ProxyStatus `json:"served,omitempty"`
	Runs   map[string]FaultReport `json:"runs,omitempty"`
}

// SameStatus reports whether two reports differ at most in their statistics.
func (p Proxies) SameStatus(other Proxies) bool {
	sameFinal := func(a, b FaultReport) bool { return a.Final == b.Final }
	return maps.Equal(p.Status, other.Status) && maps.EqualFunc(p.Runs, other.Runs, sameFinal)
}

// ProxyStatus is the result of applying a DependencySpec on one agent.
type ProxyStatus struct {
	Serial int64  `json:"serial"`
	Listen string `json:"listen"`
	// Problem says why the proxy does not match the spec.
	Problem string `json:"problem,omitempty"`
}

// Acknowledged reports whether every agent has processed the spec. If so, problem names a machine that does not serve
// the dependency, if any. The agents on a machine share its ports, so one proxy for each machine is enough.
func (spec DependencySpec) Acknowledged(name string, agents []*Agent) (acknowledged bool, problem string) {
	agents = slices.DeleteFunc(slices.Clone(agents), func(a *Agent) bool { return a.Gone || a.Leaving })
	slices.SortFunc(agents, func(a, b *Agent) int { return cmp.Compare(a.ID, b.ID) })
	servedHosts := map[string]bool{}
	for _, a := range agents {
		servedHosts[a.Host] = servedHosts[a.Host] || a.Proxies.Status[name].Problem == ""
	}
	for _, a := range agents {
		status := a.Proxies.Status[name]
		if status.Serial != spec.Serial {
			return false, ""
		}
		if problem == "" && !servedHosts[a.Host] {
			problem = "dependency." + name + " is not served on " + a.Host + ": " + status.Problem
		}
	}
	return len(agents) > 0, problem
}
