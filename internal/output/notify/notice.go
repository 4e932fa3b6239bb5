// Package notify builds the notices about runs and schedules that package webhook delivers.
// Delivery is in the background, so a slow webhook never blocks the caller.
package notify

import (
	"cmp"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

// FormatVersion is the version of a notice's JSON.
const FormatVersion = 1

// Event is the kind of a notice.
type Event string

// The events of a run, in the order that they happen.
const (
	Announced Event = "announce"
	Started   Event = "start"
	Breached  Event = "breach"
	Ended     Event = "end"
	// Disarmed means that the agent has removed a schedule by itself, so that it starts no more runs.
	Disarmed Event = "disarm"
)

// Notice is one message. Its JSON is the body that a plain webhook receives.
type Notice struct {
	FormatVersion int    `json:"format_version"`
	Event         Event  `json:"event"`
	Workspace     string `json:"workspace,omitempty"`
	Simulation    string `json:"simulation"`
	// Run is empty for Announced and Disarmed, which are about a schedule.
	Run string `json:"run,omitempty"`
	// At is when the event happened or, for Announced, when the run will start.
	At      time.Time         `json:"at"`
	Mention string            `json:"mention,omitempty"`
	Links   map[string]string `json:"links,omitempty"`
	// Dashboard is a link that can only watch and halt. Ended and Disarmed have none, as the agent may have exited.
	Dashboard string `json:"dashboard,omitempty"`

	Expected *ExpectedLoad     `json:"expected,omitempty"`
	Halt     *HaltInstructions `json:"halt,omitempty"`
	Breach   *Breach           `json:"breach,omitempty"`
	Summary  *Summary          `json:"summary,omitempty"`
	// Reason is why a schedule was disarmed.
	Reason string `json:"reason,omitempty"`
}

// ExpectedLoad is the load that a run plans to send.
type ExpectedLoad struct {
	// DurationS is nil for a run with no fixed end. AtMost is set if total_sessions may end it sooner.
	DurationS *float64        `json:"duration_s"`
	AtMost    bool            `json:"at_most"`
	Peak      map[string]Peak `json:"peak"`
}

// Peak is a population's highest planned load. Exactly one field is set.
type Peak struct {
	Clients           *float64 `json:"clients,omitempty"`
	ArrivalsPerSecond *float64 `json:"arrivals_per_second,omitempty"`
	// MaxClients is the upper bound for a population whose size follows a target block.
	MaxClients int `json:"max_clients,omitempty"`
}

// HaltInstructions says how to stop the load.
type HaltInstructions struct {
	Command   string `json:"command"`
	Host      string `json:"host"`
	Directory string `json:"directory"`
	// DataDir is set if the command needs it in SIMLOAD_DATA_DIR.
	DataDir string `json:"data_dir,omitempty"`
}

// Breach describes a guardrail whose condition became false.
type Breach struct {
	Guardrail string             `json:"guardrail"`
	Response  state.BreachAction `json:"response"`
	AtS       float64            `json:"at_s"`
	Condition string             `json:"condition"`
	Figures   []state.Figure     `json:"figures"`
	Error     string             `json:"error,omitempty"`
	// Suppressed counts the guardrail's breaches since its previous notice, excluding this one.
	Suppressed int `json:"untold"`
}

// Summary is how a run ended.
type Summary struct {
	Result     state.Result             `json:"result"`
	Reason     string                   `json:"reason"`
	DurationS  float64                  `json:"duration_s"`
	Thresholds map[string]state.Verdict `json:"thresholds"`
	Guardrails map[string]state.Verdict `json:"guardrails"`
	Invariants map[string]state.Verdict `json:"invariants"`
	Gaps       int                      `json:"gaps"`
	report.Destination
	// Metrics is nil if the run's figures could not be read.
	Metrics *Metrics `json:"metrics"`
}

// Metrics are a few of the report's figures, under the report's names.
type Metrics struct {
	Count     int64    `json:"count"`
	Failed    int64    `json:"failed"`
	ErrorRate *float64 `json:"error_rate"`
	PerSecond float64  `json:"per_second"`
	Latency   struct {
		P50 *float64 `json:"p50"`
		P99 *float64 `json:"p99"`
	} `json:"latency_ms"`
}

// AnnounceNotice returns the notice that a schedule will start a run at the given time.
func AnnounceNotice(s *program.Simulation, start time.Time, halt HaltInstructions) Notice {
	return Notice{Event: Announced, Simulation: s.Name, At: start, Expected: expectedLoad(s, start), Halt: &halt}
}

// StartNotice returns the notice that a run has started. It includes the expected load unless that was announced.
func StartNotice(s *program.Simulation, r *state.Run, announced bool, halt HaltInstructions) Notice {
	n := Notice{Event: Started, Simulation: r.Simulation, Run: r.ID, At: r.StartedAt, Halt: &halt}
	if !announced {
		n.Expected = expectedLoad(s, r.StartedAt)
	}
	return n
}

// DisarmNotice returns the notice that a simulation's schedule will start no run until it is applied again.
func DisarmNotice(simulation, reason string, at time.Time) Notice {
	return Notice{Event: Disarmed, Simulation: simulation, At: at, Reason: reason}
}

// BreachNotice reports a breach, and how many before it got no notice of their own.
func BreachNotice(r *state.Run, b state.Breach, suppressed int) Notice {
	return Notice{Event: Breached, Simulation: r.Simulation, Run: r.ID, At: r.StartedAt.Add(b.At), Breach: &Breach{
		Guardrail: b.Guardrail, Response: b.OnBreach, AtS: report.Seconds(b.At),
		Condition: b.Condition, Figures: append([]state.Figure{}, b.Figures...), Error: b.Error, Suppressed: suppressed,
	}}
}

// EndNotice returns the notice of how a run ended. It includes the report's figures only if hasMetrics is set.
func EndNotice(r report.Report, hasMetrics bool, at time.Time) Notice {
	s := &Summary{Result: r.Result, Reason: r.Reason, DurationS: r.DurationS, Gaps: len(r.Gaps)}
	s.Destination = r.Destination
	s.Thresholds, s.Guardrails, s.Invariants = r.Thresholds, r.Guardrails, r.Invariants
	if m := r.Metrics; hasMetrics {
		s.Metrics = &Metrics{Count: m.Count, Failed: m.Failed, ErrorRate: m.ErrorRate, PerSecond: m.PerSecond}
		s.Metrics.Latency.P50, s.Metrics.Latency.P99 = m.Latency.P50, m.Latency.P99
	}
	return Notice{Event: Ended, Simulation: r.Simulation, Run: r.Run, At: at, Summary: s}
}

func expectedLoad(s *program.Simulation, start time.Time) *ExpectedLoad {
	e, end := &ExpectedLoad{Peak: map[string]Peak{}}, s.End
	if s.Limits.MaxDuration > 0 {
		end = min(end, s.Limits.MaxDuration)
	}
	if end != traffic.Never {
		e.DurationS = new(end.Seconds())
	}
	for _, p := range s.Populations {
		e.AtMost = e.AtMost || s.EndsWithPopulations && p.TotalSessions > 0
		switch peak := p.Load.StartingAt(start).Peak(end); {
		case p.Target != nil:
			e.Peak[p.Name] = Peak{MaxClients: min(p.MaxClients, cmp.Or(s.Limits.MaxClients, p.MaxClients))}
		case p.Model == program.Open:
			e.Peak[p.Name] = Peak{ArrivalsPerSecond: &peak}
		default:
			e.Peak[p.Name] = Peak{Clients: &peak}
		}
	}
	return e
}

// suppressFor is how long after a guardrail's notice its further breaches send none, on the run's clock.
const suppressFor = 5 * time.Minute

// BreachFilter keeps a flapping guardrail from paging people on every breach. It covers one run, by guardrail name.
type BreachFilter map[string]breachHistory

type breachHistory struct {
	latestAt   time.Duration // start of the latest breach
	notified   state.Breach  // the latest breach that had a notice
	suppressed int           // breaches since that one
}

// Notices returns the notices to send for the run's breaches since the previous call.
func (f BreachFilter) Notices(r *state.Run) (due []Notice) {
	for _, b := range r.Breaches {
		h, known := f[b.Guardrail]
		switch {
		case known && b.At <= h.latestAt:
			continue
		case known && b.At-h.notified.At < suppressFor && b.OnBreach == h.notified.OnBreach:
			h.suppressed++
		default:
			due = append(due, BreachNotice(r, b, h.suppressed))
			h = breachHistory{notified: b}
		}
		h.latestAt = b.At
		f[b.Guardrail] = h
	}
	return due
}
