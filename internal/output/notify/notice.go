// Package notify tells webhooks of runs, in Slack's form or as plain JSON,
// without ever making its caller wait for one.
package notify

import (
	"cmp"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const formatVersion = 1

// Event says what a notice is about.
type Event string

// The events, in the order in which a run has them.
const (
	Announced Event = "announce"
	Started   Event = "start"
	Breached  Event = "breach"
	Ended     Event = "end"
	// Disarmed is of a schedule that the agent itself has disarmed.
	Disarmed Event = "disarm"
)

// Notice is one message, as a plain webhook gets it.
type Notice struct {
	FormatVersion int    `json:"format_version"`
	Event         Event  `json:"event"`
	Simulation    string `json:"simulation"`
	// Run is empty in a notice of a schedule.
	Run string `json:"run,omitempty"`
	// At is the time of the event; in an announcement, that of the start to come.
	At      time.Time         `json:"at"`
	Mention string            `json:"mention,omitempty"`
	Links   map[string]string `json:"links,omitempty"`
	// Dashboard is the link that can only watch and halt. An end or a disarming has none, as its agent may be gone.
	Dashboard string `json:"dashboard,omitempty"`

	Expected *ExpectedLoad     `json:"expected,omitempty"`
	Halt     *HaltInstructions `json:"halt,omitempty"`
	Breach   *Breach           `json:"breach,omitempty"`
	Summary  *Summary          `json:"summary,omitempty"`
	// Reason is why a schedule was disarmed.
	Reason string `json:"reason,omitempty"`
}

// ExpectedLoad is the load that a run is to send.
type ExpectedLoad struct {
	// DurationS is nil for a run with no set end. AtMost tells that it may end sooner.
	DurationS *float64        `json:"duration_s"`
	AtMost    bool            `json:"at_most"`
	Peak      map[string]Peak `json:"peak"`
}

// Peak is the most that a population asks for. One field is set.
type Peak struct {
	Clients           *float64 `json:"clients,omitempty"`
	ArrivalsPerSecond *float64 `json:"arrivals_per_second,omitempty"`
	// MaxClients bounds a population that is steered to a target.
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

// Breach is a guardrail that stopped holding.
type Breach struct {
	Guardrail string             `json:"guardrail"`
	Response  state.BreachAction `json:"response"`
	AtS       float64            `json:"at_s"`
	Condition string             `json:"condition"`
	Figures   []state.Figure     `json:"figures"`
	Error     string             `json:"error,omitempty"`
	// Suppressed counts its breaches since its last notice, other than this one.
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

// AnnounceNotice tells of a run that a schedule will start then.
func AnnounceNotice(s *program.Simulation, start time.Time, halt HaltInstructions) Notice {
	return Notice{Event: Announced, Simulation: s.Name, At: start, Expected: expect(s, start), Halt: &halt}
}

// StartNotice tells that a run has started, and what to expect unless that was announced.
func StartNotice(s *program.Simulation, r *state.Run, announced bool, halt HaltInstructions) Notice {
	n := Notice{Event: Started, Simulation: r.Simulation, Run: r.ID, At: r.StartedAt, Halt: &halt}
	if !announced {
		n.Expected = expect(s, r.StartedAt)
	}
	return n
}

// DisarmNotice tells that a simulation's schedule will not fire again until it is applied.
func DisarmNotice(simulation, reason string, at time.Time) Notice {
	return Notice{Event: Disarmed, Simulation: simulation, At: at, Reason: reason}
}

func breachOf(r *state.Run, b state.Breach, untold int) Notice {
	return Notice{Event: Breached, Simulation: r.Simulation, Run: r.ID, At: r.StartedAt.Add(b.At), Breach: &Breach{
		Guardrail: b.Guardrail, Response: b.OnBreach, AtS: report.Seconds(b.At),
		Condition: b.Condition, Figures: append([]state.Figure{}, b.Figures...), Error: b.Error, Suppressed: untold,
	}}
}

// EndNotice tells how a run ended. Unless counted, it leaves out the report's figures.
func EndNotice(r report.Report, counted bool, at time.Time) Notice {
	s := &Summary{Result: r.Result, Reason: r.Reason, DurationS: r.DurationS, Thresholds: r.Thresholds, Gaps: len(r.Gaps)}
	s.Guardrails, s.Invariants = r.Guardrails, r.Invariants
	if m := r.Metrics; counted {
		s.Metrics = &Metrics{Count: m.Count, Failed: m.Failed, ErrorRate: m.ErrorRate, PerSecond: m.PerSecond}
		s.Metrics.Latency.P50, s.Metrics.Latency.P99 = m.Latency.P50, m.Latency.P99
	}
	return Notice{Event: Ended, Simulation: r.Simulation, Run: r.Run, At: at, Summary: s}
}

func expect(s *program.Simulation, start time.Time) *ExpectedLoad {
	e, end := &ExpectedLoad{Peak: map[string]Peak{}}, s.End
	if most := s.Limits.MaxDuration; most > 0 {
		end = min(end, most)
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
