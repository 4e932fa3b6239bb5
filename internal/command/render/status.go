package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/command/workspace"

	"github.com/dustin/go-humanize/english"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// Status prints what a workspace is doing.
func (out *Printer) Status(s status.Status) error {
	if out.JSON {
		return printJSON(newStatusJSON(s))
	}
	return out.printNamed(statusLines(out.palette(), s))
}

// printNamed prints lines about the workspace, after its name unless it is the default.
func (out *Printer) printNamed(lines []string) error {
	if out.workspaceName() != "" {
		lines = append(out.heading(out.Workspace.Backend), lines...)
	}
	return printLines([]string{out.named(strings.Join(lines, "\n"))})
}

func statusLines(p termfmt.Palette, s status.Status) (lines []string) {
	if s.Halted {
		line := p.Warn("Halted.") + " Nothing is sent until the next apply."
		if slices.ContainsFunc(s.Runs, func(r status.Run) bool { return !r.Phase.Ended() }) {
			line = p.Warn("Halting.") + " Not every agent has confirmed that it has stopped."
		}
		lines = append(lines, line)
		if h := s.Halt; h != nil {
			lines = append(lines, "  "+termfmt.Safe(strings.TrimSuffix(h.Attribution()+": "+h.Reason, ": ")))
		}
		lines = append(lines, "")
	}
	if s.DiskLow != "" {
		lines = append(lines, p.Warn("No load can run,")+" because "+termfmt.Safe(s.DiskLow)+".", "")
	}
	lines = append(lines, scheduleLines(p, s.Schedules)...)
	rearm := func(name, event string) string {
		return p.Warn("The schedule of simulation."+termfmt.Safe(name)+" was "+event+".") + " Apply to arm it again."
	}
	for _, name := range s.LostSchedules {
		lines = append(lines, rearm(name, "lost with its agent"), "")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Disarmed)) {
		lines = append(lines, rearm(name, "disarmed"), "  "+termfmt.Safe(s.Disarmed[name]), "")
	}
	for _, r := range s.Runs {
		lines = append(append(lines, runLines(p, r)...), "")
	}
	for _, record := range s.Pools {
		lines = append(lines, poolLine(p, record))
	}
	for _, d := range s.Dependencies {
		lines = append(lines, dependencyLine(p, d))
	}
	for _, a := range s.Agents {
		lines = append(lines, agentLines(p, a)...)
	}
	if link := s.Dashboard().Link; link != "" {
		lines = append(lines, "Dashboard: "+termfmt.Safe(link))
	}
	switch {
	case len(s.Agents) > 0:
	case s.Backend.Shared():
		lines = append(lines, "No agent is running in "+termfmt.Safe(s.Backend.String())+".")
	case len(s.OthersWithAgents) > 0:
		lines = append(lines, "Nothing is running in workspace "+workspace.NameOf(s.Backend)+".")
	default:
		lines = append(lines, "Nothing is running.")
	}
	for _, name := range s.OthersWithAgents {
		lines = append(lines, p.Warn("Workspace "+name+" has an agent running;")+" see `simload status -workspace "+name+"`.")
	}
	return lines
}

func runLines(p termfmt.Palette, r status.Run) []string {
	id := p.Faint("  run " + r.ID)
	printed := panel{palette: p, columns: terminal.MaxWidth - 1, wholeNames: true}
	if r.Phase.Ended() {
		parts := slices.Concat([]string{printed.name(r.Simulation), phaseText(p, r)}, trafficParts(p, r))
		return append(printed.fill("", parts), id, fmt.Sprintf("  %s: %s", r.Result, termfmt.Safe(r.Reason)))
	}
	lines := append(printed.run(r), id)
	for _, name := range slices.Sorted(maps.Keys(r.Populations)) {
		load := clientsText(r.Populations[name])
		if arrivals, open := r.Position.Arrivals[name]; open {
			load = arrivalsText(arrivals)
		}
		lines = append(lines, "  population."+termfmt.Safe(name)+"  "+load)
		if target, steered := r.Targets[name]; steered {
			lines = append(lines, "    "+targetLine(p, target))
		}
	}
	for _, f := range report.NewFaults(r.Run) {
		lines = append(lines, "  fault."+termfmt.Safe(f.Name+"  "+f.Outcome))
	}
	return lines
}

// scheduleLines describes each active schedule, followed by an empty line.
func scheduleLines(p termfmt.Palette, armed map[string]status.Schedule) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(armed)) {
		s := armed[name]
		lines = append(lines, p.Good("simulation."+termfmt.Safe(name))+" is scheduled. Next firings:")
		for _, at := range s.Firings {
			lines = append(lines, "  "+at.Format(cron.Layout))
		}
		if s.Skipped > 0 {
			skipped := fmt.Sprintf("  %s skipped; the latest, because %s", formatCount(s.Skipped), s.LastSkip)
			lines = append(lines, p.Warn(skipped))
		}
		lines = append(lines, "")
	}
	return lines
}

func proxyRoute(p termfmt.Palette, d status.Dependency) string {
	name := p.Bold("dependency." + termfmt.Safe(d.Name))
	return name + "  " + termfmt.Safe(d.Listen) + " -> " + termfmt.Safe(d.Upstream) + "  "
}

func dependencyLine(p termfmt.Palette, d status.Dependency) string {
	line := proxyRoute(p, d)
	if d.Served {
		return line + p.Good("served")
	}
	return line + p.Warn(termfmt.Safe(cmp.Or(d.Problem, "starting")))
}

func agentLines(p termfmt.Palette, a status.Agent) []string {
	who := fmt.Sprintf("Agent %s: process %d on %s", termfmt.Safe(a.ID), a.PID, termfmt.Safe(a.Host))
	if a.IsCoordinator {
		who += "; coordinator"
	}
	lines := []string{who + ".", fmt.Sprintf("  %.0f%% share, %s clients, CPU %.0f%% of %s, lag %s",
		100*a.Share, formatCount(a.Clients), 100*a.CPU, english.Plural(a.Cores, "core", ""), termfmt.Millis(a.LagMillis))}
	if a.IdleReason != "" {
		lines = append(lines, "  "+p.Warn("takes no shards: ")+termfmt.Safe(a.IdleReason))
	}
	return lines
}

func targetLine(p termfmt.Palette, target state.TargetStatus) string {
	if target.OutOfReach != "" {
		return p.Warn("target out of reach: ") + termfmt.Safe(target.OutOfReach)
	}
	measured := "not measured yet"
	if target.PerMinute != nil {
		measured = fmt.Sprintf("last measured at %.1f", *target.PerMinute)
	}
	return fmt.Sprintf("target: %s at %.1f a minute; %s", termfmt.Safe(target.Outcome), target.Wanted, measured)
}

type statusJSON struct {
	FormatVersion int                          `json:"format_version"`
	Workspace     string                       `json:"workspace"`
	Halted        bool                         `json:"halted"`
	Halt          *state.Halt                  `json:"halt,omitempty"`
	Simulations   map[string]simulationJSON    `json:"simulations"`
	LostSchedules []string                     `json:"lost_schedules,omitempty"`
	Disarmed      map[string]string            `json:"disarmed,omitempty"`
	DiskLow       string                       `json:"disk_low,omitempty"`
	Pools         map[string]state.ItemCounts  `json:"pools"`
	Dependencies  map[string]status.Dependency `json:"dependencies,omitempty"`
	Agents        []agentJSON                  `json:"agents"`
	Dashboard     *string                      `json:"dashboard"`
	DashboardLink *string                      `json:"dashboard_link"`
}

type simulationJSON struct {
	Run           string                        `json:"run"`
	Phase         state.Phase                   `json:"phase"`
	Populations   map[string]state.Level        `json:"populations"`
	Schedule      *scheduleJSON                 `json:"schedule,omitempty"`
	Targets       map[string]state.TargetStatus `json:"targets,omitempty"`
	Queues        map[string]state.LiveQueue    `json:"queues,omitempty"`
	SilentSeconds float64                       `json:"silent_s,omitempty"`
}

type scheduleJSON struct {
	Cron     string      `json:"cron"`
	Timezone string      `json:"timezone"`
	Next     []time.Time `json:"next"`
	Skipped  int         `json:"skipped"`
}

type agentJSON struct {
	ID          string `json:"id"`
	PID         int    `json:"pid"`
	Clients     int    `json:"clients"`
	Host        string `json:"host"`
	Coordinator bool   `json:"coordinator"`
	// Share and CPU are from 0 to 1.
	Share     float64  `json:"share"`
	Cores     int      `json:"cores"`
	CPU       float64  `json:"cpu"`
	LagMillis *float64 `json:"lag_ms"`
	// Reason says why the agent takes no shards.
	Reason string `json:"reason,omitempty"`
}

func newStatusJSON(s status.Status) statusJSON {
	out := statusJSON{
		FormatVersion: formatVersion, Workspace: workspace.NameOf(s.Backend),
		Halted: s.Halted, Halt: s.Halt, DiskLow: s.DiskLow,
		Simulations: newSimulationsJSON(s.Runs, s.Schedules), Disarmed: s.Disarmed, LostSchedules: s.LostSchedules,
		Pools: newPoolsJSON(s.Pools), Dependencies: newDependenciesJSON(s.Dependencies), Agents: []agentJSON{},
	}
	if agentAPI := s.Dashboard(); agentAPI.Link != "" {
		out.Dashboard, out.DashboardLink = new(strings.TrimSuffix(agentAPI.URL, "/")+"/"), &agentAPI.Link
	}
	for _, a := range s.Agents {
		out.Agents = append(out.Agents, agentJSON{
			ID: a.ID, PID: a.PID, Clients: a.Clients, Host: a.Host, Coordinator: a.IsCoordinator,
			Share: a.Share, Cores: a.Cores, CPU: a.CPU, LagMillis: a.LagMillis, Reason: a.IdleReason,
		})
	}
	return out
}

// newSimulationsJSON merges runs and schedules. A scheduled simulation without an active run has the phase "scheduled".
func newSimulationsJSON(runs []status.Run, schedules map[string]status.Schedule) map[string]simulationJSON {
	out := map[string]simulationJSON{}
	for _, r := range runs {
		out[r.Simulation] = simulationJSON{
			Run: r.ID, Phase: r.Phase, Populations: maps.Collect(maps.All(r.Populations)), Targets: r.Targets,
			Queues: r.Live.Queues, SilentSeconds: r.StaleFor.Seconds(),
		}
	}
	for name, s := range schedules {
		sim, ran := out[name]
		if !ran || sim.Phase.Ended() {
			sim.Phase, sim.Populations = state.Scheduled, map[string]state.Level{}
		}
		sim.Schedule = &scheduleJSON{s.Cron, s.Timezone, s.Firings, s.Skipped}
		out[name] = sim
	}
	return out
}

func newPoolsJSON(pools []*state.PoolStatus) map[string]state.ItemCounts {
	out := map[string]state.ItemCounts{}
	for _, p := range pools {
		out[p.Name] = p.Counts
	}
	return out
}

func newDependenciesJSON(dependencies []status.Dependency) map[string]status.Dependency {
	out := map[string]status.Dependency{}
	for _, d := range dependencies {
		out[d.Name] = d
	}
	return out
}

// Pools prints the result of `simload pool status`.
func (out *Printer) Pools(pools api.PoolsResponse) error {
	if out.JSON {
		return printJSON(pools)
	}
	return out.printNamed(poolsText(out.palette(), pools))
}

// Restored prints a pool after `simload pool restore`.
func (out *Printer) Restored(r api.RestoreResponse, name string) error {
	if out.JSON {
		return printJSON(r)
	}
	return out.printNamed(poolText(out.palette(), r.Pools[name]))
}

// Leases prints leases that were acquired or renewed.
func (out *Printer) Leases(leases api.LeasesResponse) error {
	if out.JSON {
		return printJSON(leases)
	}
	for _, l := range leases.Leases {
		if _, err := fmt.Println(l.ID, l.Expires.Format(time.RFC3339), termfmt.Safe(string(l.Item))); err != nil {
			return err
		}
	}
	return nil
}

// Released prints the IDs of the leases that were released.
func (out *Printer) Released(released api.ReleaseResponse) error {
	if out.JSON && len(released.IDs) > 0 {
		return printJSON(released)
	}
	for _, id := range released.IDs {
		fmt.Printf("Released %s.\n", termfmt.Safe(id))
	}
	return nil
}

func poolsText(p termfmt.Palette, pools api.PoolsResponse) (lines []string) {
	if len(pools.Pools) == 0 {
		return []string{"No pool has been applied."}
	}
	if pools.Halted {
		lines = append(lines, p.Warn("Halted.")+" Nothing is leased or restored until the next apply.", "")
	}
	for _, name := range slices.Sorted(maps.Keys(pools.Pools)) {
		lines = append(append(lines, poolText(p, pools.Pools[name])...), "")
	}
	if pools.API == nil {
		return append(lines, "No agent is running, so there is no HTTP API.")
	}
	token := "the agent's SIMLOAD_TOKEN"
	if file := pools.API.TokenFile; file != nil {
		token = termfmt.Safe(*file)
	}
	return append(lines, fmt.Sprintf("HTTP API: %s/v1/pools", pools.API.URL), "Token:    in "+token)
}

func poolText(p termfmt.Palette, info api.Pool) []string {
	lines := []string{poolLine(p, info.Record)}
	add := func(format string, args ...any) { lines = append(lines, "  "+fmt.Sprintf(format, args...)) }
	if info.Closed {
		add("closed: nothing is leased until it is applied again")
	}
	if info.Error != "" {
		add("%s %s", p.Bad("error:"), termfmt.Safe(info.Error))
	}
	if info.Damaged {
		add("%s changes to its ledger were lost, so no item is assumed to be unused", p.Warn("damaged:"))
	}
	if info.Unknown > 0 {
		add("possibly spent: %s; `simload pool unspend` frees those that you know to be unused", formatCount(info.Unknown))
	}
	if info.Outside > 0 {
		add("leased to other tools: %s", formatCount(info.Outside))
	}
	if info.Requests > 0 {
		add("items restored: %s; requests of checks and fixes: %s", termfmt.Count(info.Restored),
			termfmt.Count(info.Requests))
	}
	for _, check := range slices.Sorted(maps.Keys(info.Fixes)) {
		add("fixes by check.%s: %s", termfmt.Safe(check), termfmt.Count(info.Fixes[check]))
	}
	for _, q := range info.Quarantine {
		add("%s %s: %s", p.Bad("quarantined"), termfmt.Safe(q.Key), termfmt.Safe(q.Reason))
	}
	return lines
}

// poolLine describes a pool on one line, with a progress bar while items are being restored.
func poolLine(p termfmt.Palette, record *state.PoolStatus) string {
	return strings.Join(poolParts(p, record), gutter)
}

func poolParts(p termfmt.Palette, record *state.PoolStatus) []string {
	const barWidth = 10
	n, parts := record.Counts, []string{p.Bold(termfmt.Safe(state.PoolAddress(record.Name)))}
	if unrestored := n.Dirty + n.Restoring; record.Busy && unrestored > 0 {
		filled := barWidth * (n.Total() - unrestored) / n.Total()
		parts = append(parts, strings.Repeat("█", filled)+p.Faint(strings.Repeat("░", barWidth-filled)))
	}
	parts = append(parts, formatCount(n.Free)+" free")
	labels := []string{"leased", "dirty", "restoring", "quarantined", "spent"}
	for i, items := range []int{n.Leased, n.Dirty, n.Restoring, n.Quarantined, n.Spent} {
		if items > 0 {
			parts = append(parts, formatCount(items)+" "+labels[i])
		}
	}
	if record.Problem != "" {
		parts = append(parts, p.Warn(termfmt.Safe(record.Problem)))
	}
	return parts
}
