package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

func (a *app) status() *cobra.Command {
	var asJSON, watch bool
	c := &cobra.Command{
		Use:   "status",
		Short: "Show what is running",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			if watch {
				if err := a.watchStatus(c.Context()); err != nil {
					return err
				}
			}
			status, err := status.Read(c.Context(), a.workspace)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(newStatusJSON(status))
			}
			if watch && !isTerminal(os.Stdout) {
				for _, agent := range status.Agents {
					agent.API.Link = withoutToken(agent.API.Link)
				}
			}
			fmt.Println(strings.Join(statusLines(a.palette(os.Stdout), status), "\n"))
			return nil
		},
	}
	addJSONFlag(c, &asJSON)
	c.Flags().BoolVar(&watch, "watch", false, "show progress until every run has ended; Ctrl-C leaves the load as it is")
	return c
}

func (a *app) watchStatus(ctx context.Context) error {
	progress, told := a.newProgress(), ""
	for progress.printed = time.Now().Add(-plainInterval); ; time.Sleep(time.Second) {
		current, err := status.Read(ctx, a.workspace)
		going := slices.DeleteFunc(current.Runs, func(r status.Run) bool { return r.Phase.Ended() })
		if link := current.Dashboard().Link; link != "" && link != told && len(going) > 0 {
			progress.Dashboard(link)
			told = link
		}
		if progress.Progress(going, nil); err != nil || len(going) == 0 {
			return err
		}
	}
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
	for _, name := range s.LostSchedules {
		lines = append(lines, p.Warn("The schedule of simulation."+termfmt.Safe(name)+" was lost with its agent.")+" Apply to arm it again.", "")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Disarmed)) {
		lines = append(lines, p.Warn("The schedule of simulation."+termfmt.Safe(name)+" was disarmed.")+" Apply to arm it again.", "  "+termfmt.Safe(s.Disarmed[name]), "")
	}
	for _, r := range s.Runs {
		lines = append(append(lines, runLines(p, r)...), "")
	}
	for _, pool := range s.Pools {
		lines = append(lines, poolLine(p, pool))
	}
	for _, d := range s.Dependencies {
		lines = append(lines, dependencyLine(p, d))
	}
	for _, agent := range s.Agents {
		lines = append(lines, agentLines(p, agent)...)
	}
	if api := s.Dashboard(); api.Link != "" {
		lines = append(lines, "Dashboard: "+termfmt.Safe(api.Link))
	}
	switch {
	case len(s.Agents) > 0:
	case s.Backend.Shared():
		lines = append(lines, "No agent is running in "+termfmt.Safe(s.Backend.String())+".")
	default:
		lines = append(lines, "Nothing is running.")
	}
	return lines
}

func runLines(p termfmt.Palette, r status.Run) []string {
	id := p.Faint("  run " + r.ID)
	printed := panel{palette: p, columns: maxWidth - 1, wholeNames: true}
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

func proxyRoute(p termfmt.Palette, d status.Dependency) string {
	return p.Bold("dependency."+termfmt.Safe(d.Name)) + "  " + termfmt.Safe(d.Listen) + " -> " + termfmt.Safe(d.Upstream) + "  "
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
	lines := []string{who + ".", fmt.Sprintf("  %.0f%% share, %s clients, CPU %.0f%% of %d cores, lag %s",
		100*a.Share, termfmt.Count(int64(a.Clients)), 100*a.CPU, a.Cores, termfmt.Millis(a.LagMillis))}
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
