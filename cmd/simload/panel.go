package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const (
	gutter = "  "
	// maxNameWidth is the most columns that a name takes from the figures beside it.
	maxNameWidth = 32
)

// panel draws a run in a few lines, none wider than columns.
type panel struct {
	palette termfmt.Palette
	columns int
	// wholeNames is for a panel that is printed once, and may be copied from.
	wholeNames bool
}

func (p panel) run(r status.Run) []string {
	if r.StaleFor > 0 {
		return p.fill("", p.staleParts(r))
	}
	lines := p.fill("", append([]string{p.name(r.Simulation)}, timeParts(p.palette, r)...))
	if r.Phase == state.Starting {
		return lines
	}
	if curve := p.curve(r.Position); curve != "" {
		lines = append(lines, gutter+curve)
	}
	lines = append(lines, p.fill(gutter, loadParts(r))...)
	lines = append(lines, p.fill(gutter, trafficParts(p.palette, r))...)
	for _, g := range breached(r) {
		lines = append(lines, p.fill(gutter, breachParts(p.palette, g))...)
	}
	for _, f := range inForce(r) {
		lines = append(lines, p.fill(gutter, []string{faultText(p.palette, f), termfmt.Safe(f.Effect)})...)
	}
	return lines
}

// brief is a run on one line, for when there is no room for its panel. The end of a line is what gets cut.
func (p panel) brief(r status.Run) string {
	if r.StaleFor > 0 {
		return strings.Join(p.staleParts(r), gutter)
	}
	parts := []string{p.name(r.Simulation)}
	if len(breached(r)) > 0 {
		parts = append(parts, p.palette.Bad("breached"))
	}
	if len(inForce(r)) > 0 {
		parts = append(parts, p.palette.Warn("fault in force"))
	}
	if parts = append(parts, phaseText(p.palette, r)); r.Phase != state.Starting {
		traffic := trafficParts(p.palette, r)
		parts = slices.Concat(parts, traffic[len(traffic)-1:], traffic[:len(traffic)-2], loadParts(r))
	}
	return strings.Join(parts, gutter)
}

// staleParts stand in for the panel of a run whose figures are too old to show as its load.
func (p panel) staleParts(r status.Run) []string {
	silence := "no figures for " + value.FormatDuration(r.StaleFor.Truncate(time.Second))
	return []string{p.name(r.Simulation), p.palette.Warn(silence), "its agents are dead, frozen or unable to write"}
}

func (p panel) pool(pool *state.PoolStatus) []string {
	parts := poolParts(p.palette, pool)
	parts[0] = p.name(state.PoolAddress(pool.Name))
	return p.fill("", parts)
}

// name loses its middle, as instances differ at the end.
func (p panel) name(name string) string {
	name = termfmt.Safe(name)
	if width, room := termfmt.Width(name), min(maxNameWidth, max(p.columns/2, 8)); width > room && !p.wholeNames {
		name = ansi.Truncate(name, room/2, "…") + ansi.TruncateLeft(name, width-room/2, "")
	}
	return p.palette.Bold(name)
}

// fill sets parts side by side, and starts a new line rather than split one.
func (p panel) fill(indent string, parts []string) (lines []string) {
	for _, part := range parts {
		if last := len(lines) - 1; last >= 0 && termfmt.Width(lines[last]+gutter+part) <= p.columns {
			lines[last] += gutter + part
		} else {
			lines, indent = append(lines, ansi.Truncate(indent+part, p.columns, "…")), gutter
		}
	}
	return lines
}

// curve is the wanted load, with a mark between what is past and what is to come.
func (p panel) curve(c state.CurvePosition) string {
	width := min(p.columns-len(gutter)-1, len(c.Outline))
	if width < 1 || c.Length <= 0 {
		return ""
	}
	bars := make([]rune, width)
	for i := range bars {
		high := slices.Max(c.Outline[i*len(c.Outline)/width : (i+1)*len(c.Outline)/width])
		bars[i] = termfmt.Bar(float64(high) / math.MaxUint8)
	}
	at := int(math.Round(float64(width) * float64(c.At) / float64(c.Length)))
	return string(bars[:at]) + p.palette.Warn("┃") + p.palette.Faint(string(bars[at:]))
}

// runSummaryLine is a run at a glance, where there is no width to keep to.
func runSummaryLine(p termfmt.Palette, r status.Run) string {
	parts := append([]string{p.Bold(termfmt.Safe(r.Simulation))}, timeParts(p, r)...)
	if r.Phase != state.Starting {
		parts = slices.Concat(parts, loadParts(r), trafficParts(p, r))
	}
	for _, g := range breached(r) {
		parts = append(parts, breachParts(p, g)[0])
	}
	for _, f := range inForce(r) {
		parts = append(parts, faultText(p, f))
	}
	return strings.Join(parts, gutter)
}

func phaseText(p termfmt.Palette, r status.Run) string {
	phase := string(r.Phase)
	switch r.Phase {
	case state.Starting:
		return phase
	case state.Holding:
		phase = p.Warn(phase)
	default:
	}
	return phase + " " + value.FormatDuration(r.Elapsed.Round(time.Second))
}

func timeParts(p termfmt.Palette, r status.Run) []string {
	parts := []string{phaseText(p, r)}
	if c := r.Position; c.Left != nil && r.Phase.Active() {
		left := value.FormatDuration(c.Left.Round(time.Second)) + " left"
		if c.AtMost {
			left = "at most " + left
		}
		parts = append(parts, left)
	}
	return parts
}

// loadParts set the actual load against the wanted: clients of closed populations, and arrivals of open ones.
func loadParts(r status.Run) (parts []string) {
	if r.Phase.Ended() {
		return nil
	}
	var closed state.Level
	var open state.Arrivals
	var busy int
	hasClosed := len(r.Position.Arrivals) == 0
	for name, level := range r.Populations {
		if _, isOpen := r.Position.Arrivals[name]; isOpen {
			busy += level.Active
		} else {
			closed.Active, closed.Desired, hasClosed = closed.Active+level.Active, closed.Desired+level.Desired, true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Position.Arrivals)) {
		a := r.Position.Arrivals[name]
		open.Wanted, open.Started = open.Wanted+a.Wanted, open.Started+a.Started
	}
	if hasClosed {
		parts = append(parts, clientsText(closed))
	}
	if len(r.Position.Arrivals) > 0 {
		parts = append(parts, arrivalsText(open), termfmt.Count(int64(busy))+" in session")
	}
	return parts
}

func clientsText(level state.Level) string {
	return fmt.Sprintf("%s of %s clients", termfmt.Count(int64(level.Active)), termfmt.Count(int64(level.Desired)))
}

func arrivalsText(a state.Arrivals) string {
	return fmt.Sprintf("%s of %s arrivals/s", termfmt.Count(a.Started), termfmt.Number(a.Wanted))
}

// trafficParts end with what was sent and what failed.
func trafficParts(p termfmt.Palette, r status.Run) (parts []string) {
	if !r.Phase.Ended() {
		parts = append(parts, termfmt.Count(r.Live.PerSecond)+"/s", "p99 "+termfmt.Millis(r.Live.P99Millis))
	}
	failed := termfmt.Count(r.Live.Failed) + " failed"
	if r.Live.Failed > 0 {
		failed = p.Bad(failed)
	}
	return append(parts, termfmt.Count(r.Live.Count)+" sent", failed)
}

func breached(r status.Run) []state.GuardrailStatus {
	return slices.DeleteFunc(slices.Clone(r.Guardrails), func(g state.GuardrailStatus) bool {
		return r.Phase.Ended() || g.Holds == nil || *g.Holds
	})
}

func breachParts(p termfmt.Palette, g state.GuardrailStatus) []string {
	parts := []string{p.Bad(fmt.Sprintf("breached guardrail %s (%s)", termfmt.Safe(g.Name), g.OnBreach))}
	for _, f := range g.Figures {
		parts = append(parts, termfmt.Safe(f.Path+" = "+f.Format(g.Condition)))
	}
	if g.Error != "" {
		parts = append(parts, termfmt.Safe(g.Error))
	}
	return parts
}

func inForce(r status.Run) []report.Fault {
	return slices.DeleteFunc(report.NewFaults(r.Run), func(f report.Fault) bool { return !r.FaultInForce(f.Name) })
}

func faultText(p termfmt.Palette, f report.Fault) string {
	return p.Warn("fault." + termfmt.Safe(f.Name) + " in force")
}
