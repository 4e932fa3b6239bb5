package state

import (
	"cmp"
	"slices"
	"time"
)

// Fault is a fault block of a simulation: a share of one dependency's calls fail, for a window.
type Fault struct {
	Name       string    `json:"name"`
	Dependency string    `json:"dependency"`
	Kind       FaultKind `json:"kind"`
	// Status is 0 for the kind's own, and Delay is set for the kind "delay" alone.
	Status  int           `json:"status,omitempty"`
	Delay   time.Duration `json:"delay_ns,omitempty"`
	Percent float64       `json:"percent"`
	// After is on the run's clock. A Lasts of 0 is until the run drains.
	After time.Duration `json:"after_ns"`
	Lasts time.Duration `json:"lasts_ns"`
	// AllTraffic takes in the calls that lack the run's marker.
	AllTraffic bool `json:"all_traffic,omitempty"`
	// Removed is set in a run whose latest apply does not have it.
	Removed bool `json:"removed,omitempty"`
}

// FaultJSON is a Fault as the JSON of plans and reports gives it.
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

// JSON presents the fault.
func (f Fault) JSON() FaultJSON {
	shown := FaultJSON{
		Dependency: f.Dependency, Kind: string(f.Kind), Status: f.Status, DelayS: f.Delay.Seconds(),
		Percent: f.Percent, AfterS: f.After.Seconds(), Traffic: "run",
	}
	if f.Lasts > 0 {
		shown.LastsS = new(f.Lasts.Seconds())
	}
	if f.AllTraffic {
		shown.Traffic = "all"
	}
	return shown
}

// laterFaults returns the faults of both lists by name, each as the later has it.
func laterFaults(earlier, later []Fault) []Fault {
	all := slices.Clone(later)
	for _, f := range earlier {
		f.Removed = true
		all = append(all, f)
	}
	slices.SortStableFunc(all, func(a, b Fault) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b Fault) bool { return a.Name == b.Name })
}

// Interval is a part of a run, on its clock.
type Interval struct {
	At    time.Duration `json:"at_ns"`
	Until time.Duration `json:"until_ns"`
}

// FaultStats is what one fault has come to at a proxy.
type FaultStats struct {
	// Intervals are when it was in force, in order.
	Intervals []Interval `json:"spells,omitempty"`
	// Calls came to the proxy meanwhile. Of those, Eligible carried a run's marker or needed none, and Touched got the fault.
	Calls    int64 `json:"calls"`
	Eligible int64 `json:"eligible"`
	Touched  int64 `json:"touched"`
	// Overflowed counts the calls that met one of the proxy's own limits.
	Overflowed int64 `json:"overflowed,omitempty"`
	// Crashes counts the proxy's deaths meanwhile. Each takes a moment's counts with it.
	Crashes int `json:"crashes,omitempty"`
}

// Plus adds up the tolls of two proxies.
func (t FaultStats) Plus(other FaultStats) FaultStats {
	sum := FaultStats{
		Calls: t.Calls + other.Calls, Eligible: t.Eligible + other.Eligible, Touched: t.Touched + other.Touched,
		Overflowed: t.Overflowed + other.Overflowed, Crashes: t.Crashes + other.Crashes,
	}
	all := slices.Concat(t.Intervals, other.Intervals)
	slices.SortFunc(all, func(a, b Interval) int { return cmp.Compare(a.At, b.At) })
	for _, s := range all {
		if last := len(sum.Intervals) - 1; last >= 0 && s.At <= sum.Intervals[last].Until {
			sum.Intervals[last].Until = max(sum.Intervals[last].Until, s.Until)
		} else {
			sum.Intervals = append(sum.Intervals, s)
		}
	}
	return sum
}

// FaultReport is an agent's word on the faults of one run.
type FaultReport struct {
	// Stats are by fault, and cover the whole run.
	Stats map[string]FaultStats `json:"tolls,omitempty"`
	// Final tells that the faults are lifted for good, and the tolls final.
	Final bool `json:"over,omitempty"`
}

// FaultTotal adds up what a fault has come to at every agent.
func (r *Run) FaultTotal(fault string) (sum FaultStats) {
	for _, tolls := range r.FaultStats {
		sum = sum.Plus(tolls[fault])
	}
	return sum
}

// FaultVerdict says whether a fault did what it is for, which is to touch a call. It is "" for one
// that was removed before it had.
func (r *Run) FaultVerdict(f Fault) Verdict {
	switch {
	case r.FaultTotal(f.Name).Touched > 0:
		return Passed
	case f.Removed:
		return ""
	}
	return NoData.InPhase(r.Phase)
}

// FaultKind is a way for a call to fail.
type FaultKind string

// The kinds of fault.
const (
	FaultError       FaultKind = "error"
	FaultReset       FaultKind = "reset"
	FaultTimeout     FaultKind = "timeout"
	FaultOpenCircuit FaultKind = "open_circuit"
	FaultDelay       FaultKind = "delay"
)

// FaultKinds lists every kind, in the manual's order.
var FaultKinds = []FaultKind{FaultError, FaultReset, FaultTimeout, FaultOpenCircuit, FaultDelay}

// Dependency is a proxy that the service under test is pointed at. Two that are equal need the same proxy.
type Dependency struct {
	Name string `json:"name"`
	// Listen is a host and a port. The host is never empty.
	Listen string `json:"listen"`
	// Upstream is a URL, which holds no secret.
	Upstream string `json:"upstream"`
	// PreserveHost passes on the caller's Host, in place of the upstream's own.
	PreserveHost bool `json:"preserve_host,omitempty"`
	// TLS is the tls block as the provider takes it, or "". It may hold a key, so it is never stored or shown.
	TLS string `json:"-"`
}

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
