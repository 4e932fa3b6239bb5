package notify

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const maxQuoteRunes = 500

// escape handles the only three entities that Slack decodes; html.EscapeString's others would show literally.
var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

// quote formats untrusted text as inline code, where chat programs interpret no markup, link or mention.
func quote(text string) string {
	runes := []rune(termfmt.Safe(strings.Join(strings.Fields(text), " ")))
	if len(runes) > maxQuoteRunes {
		runes = append(runes[:maxQuoteRunes], '…')
	}
	return "`" + escape(strings.ReplaceAll(string(runes), "`", "'")) + "`"
}

// SlackText returns the notice in Slack's mrkdwn.
func (n Notice) SlackText() string {
	var lines []string
	name := quote(n.Simulation)
	if n.Workspace != "" && n.Workspace != state.DefaultWorkspace {
		name += " in workspace " + quote(n.Workspace)
	}
	switch n.Event {
	case Announced:
		lines = []string{fmt.Sprintf("Load test %s starts at %s.", name, n.At.Format("15:04 MST on Mon 2 Jan"))}
	case Started:
		lines = []string{fmt.Sprintf("Load test %s has started, as run %s.", name, quote(n.Run))}
	case Breached:
		lines = n.Breach.lines(name)
	case Ended:
		lines = n.Summary.lines(name, quote(n.Run))
	case Disarmed:
		lines = []string{"The schedule of load test " + name + " was disarmed. Apply to arm it again."}
		lines = append(lines, "Reason: "+quote(n.Reason))
	}
	if n.Mention != "" {
		lines[0] = n.Mention + " " + lines[0]
	}
	if n.Expected != nil {
		lines = append(lines, "Expected length: "+n.Expected.durationText(), "Peak: "+n.Expected.peaksText())
	}
	if len(n.Links) > 0 {
		lines = append(lines, formatLinks(n.Links))
	}
	if n.Dashboard != "" {
		lines = append(lines, formatLinks(map[string]string{"Watch or halt": n.Dashboard}))
	}
	if n.Halt != nil {
		lines = append(lines, n.Halt.line())
	}
	return strings.Join(lines, "\n")
}

func formatLinks(byLabel map[string]string) string {
	var parts []string
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		address := strings.ReplaceAll(escape(termfmt.Safe(byLabel[label])), "|", "%7C")
		// Between angle brackets, Slack may treat anything but a URL as a mention.
		if strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
			parts = append(parts, "<"+address+"|"+escape(termfmt.Safe(label))+">")
		} else {
			parts = append(parts, quote(label+": "+byLabel[label]))
		}
	}
	return strings.Join(parts, " · ")
}

func (e *ExpectedLoad) durationText() string {
	switch {
	case e.AtMost && e.DurationS == nil:
		return "until total_sessions is reached"
	case e.AtMost:
		return report.ExactDuration(*e.DurationS) + " at most"
	case e.DurationS == nil:
		return "until destroyed"
	}
	return report.ExactDuration(*e.DurationS)
}

func (e *ExpectedLoad) peaksText() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(e.Peak)) {
		p := e.Peak[name]
		text := "up to " + report.Pluralize(int64(p.MaxClients), "client", "clients")
		if p.Clients != nil {
			text = report.Pluralize(int64(math.Round(*p.Clients)), "client", "clients")
		} else if p.ArrivalsPerSecond != nil {
			text = termfmt.Number(*p.ArrivalsPerSecond) + " arrivals/s"
		}
		parts = append(parts, quote(name)+" "+text)
	}
	return strings.Join(parts, ", ")
}

func (h *HaltInstructions) line() string {
	if h.Host == "" && h.Directory == "" { // a cluster can be halted from any machine
		return "To stop it, run " + quote(h.Command) + "."
	}
	line := fmt.Sprintf("To stop it, run %s in %s on %s", quote(h.Command), quote(h.Directory), quote(h.Host))
	if h.DataDir != "" {
		line += ", with " + quote("SIMLOAD_DATA_DIR="+h.DataDir)
	}
	return line + "."
}

var breachEffects = map[state.BreachAction]string{
	state.OnBreachHalt:   "The load is halted.",
	state.OnBreachDrain:  "The run drains.",
	state.OnBreachHold:   "The load is held at its level.",
	state.OnBreachNotify: "The load goes on.",
}

func (b *Breach) lines(simulation string) []string {
	lines := []string{
		fmt.Sprintf("Load test %s breached guardrail %s after %s. %s",
			simulation, quote(b.Guardrail), report.ExactDuration(b.AtS), breachEffects[b.Response]),
		"Condition: " + quote(b.Condition),
	}
	for _, f := range b.Figures {
		lines = append(lines, quote(f.Path+" = "+f.Format(b.Condition)))
	}
	if b.Error != "" {
		lines = append(lines, "It could not be judged: "+quote(b.Error))
	}
	if b.Suppressed > 0 {
		times := report.Pluralize(int64(b.Suppressed), "more time", "more times")
		lines = append(lines, "It was breached "+times+" since its last notice.")
	}
	return lines
}

func (s *Summary) lines(simulation, run string) []string {
	duration := report.ExactDuration(s.DurationS)
	lines := []string{fmt.Sprintf("Load test %s *%s* after %s, as run %s.", simulation, s.Result, duration, run)}
	if s.Reason != "" {
		lines = append(lines, "Reason: "+quote(s.Reason))
	}
	if destination := s.Where(); destination != "" {
		lines = append(lines, "Run in "+quote(destination))
	}
	if m := s.Metrics; m != nil {
		lines = append(lines, fmt.Sprintf("%s, %s failed, %s/s; latency p50 %s, p99 %s",
			report.Pluralize(m.Count, "action", "actions"), termfmt.Count(m.Failed), termfmt.Number(m.PerSecond),
			termfmt.Millis(m.Latency.P50), termfmt.Millis(m.Latency.P99)))
	}
	lines = append(lines, notPassedLines("Threshold", s.Thresholds)...)
	lines = append(lines, notPassedLines("Invariant", s.Invariants)...)
	lines = append(lines, notPassedLines("Guardrail", s.Guardrails)...)
	if s.Gaps > 0 {
		lines = append(lines, "The figures have "+report.Pluralize(int64(s.Gaps), "gap", "gaps")+".")
	}
	return lines
}

func notPassedLines(kind string, verdicts map[string]state.Verdict) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(verdicts)) {
		if verdict := verdicts[name]; verdict != state.Passed {
			lines = append(lines, fmt.Sprintf("%s %s: %s", kind, quote(name), verdict))
		}
	}
	return lines
}
