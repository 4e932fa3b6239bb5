package forecast

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// mostFailures is the share of failed attempts above which a run says little about the next.
	mostFailures = 0.1
	// mostUnfinished is the share of an open population's sessions that may still be under way.
	mostUnfinished = 0.1
	// leastElapsed is how long a run without an end must have gone.
	leastElapsed = 10 * time.Second
)

// PastRun is an earlier run of a simulation, or its present one, with its figures.
type PastRun struct {
	Run   *state.Run
	Tally *metrics.Set
}

// conduct digests what decides the doings of one client, and leaves out how many there are and for how long.
func conduct(sim *program.Simulation) string {
	var text strings.Builder
	for slot, name := range sim.ParamNames {
		fmt.Fprintln(&text, name, sim.Params[slot].String())
	}
	for _, p := range sim.Populations {
		fmt.Fprintln(&text, p.Name, p.Model, p.Pace, p.SessionsPerClient, p.AreaSetting.Digest)
		for _, m := range p.Mix {
			fmt.Fprintln(&text, m.Behavior.Name, m.Weight)
		}
	}
	return digest(sim, text.String(), "action", "behavior", "client")
}

func providersDigest(sim *program.Simulation) string { return digest(sim, "", "provider", "route") }

func digest(sim *program.Simulation, text string, kinds ...string) string {
	sum := sha256.New()
	sum.Write([]byte(text))
	for _, d := range sim.Definitions {
		if kind, _, _ := strings.Cut(d.Address, "."); slices.Contains(kinds, kind) {
			for _, s := range d.Settings {
				sum.Write([]byte(d.Address + " " + s.Name + " " + s.Digest + "\n"))
			}
		}
	}
	return fmt.Sprintf("%.12x", sum.Sum(nil))
}

// ChoosePastRun returns the newest of a simulation's runs that a forecast can learn
// from, or nil, and a sentence if that is not the newest of all.
func ChoosePastRun(sim *program.Simulation, newestFirst []*state.Run) (chosen *state.Run, passedOver string) {
	want := state.RunForecast{BehaviorDigest: conduct(sim), ProvidersDigest: providersDigest(sim)}
	for _, run := range newestFirst {
		why := unfit(run, &want)
		if why == "" {
			return run, passedOver
		}
		if passedOver == "" {
			passedOver = fmt.Sprintf("Run %s is passed over: %s.", run.ID, why)
		}
	}
	return nil, passedOver
}

func unfit(run *state.Run, want *state.RunForecast) string {
	switch {
	case run.Forecast == nil:
		return "nothing says what its behaviors were"
	case run.Forecast.BehaviorDigest != want.BehaviorDigest:
		return "its behaviors, params or weights were different"
	case run.Forecast.ProvidersDigest != want.ProvidersDigest:
		return "its provider settings or routes were different"
	case len(run.Revisions) > 0:
		return "it was changed while it ran"
	case faulty(run.Declared.Faults, run.Elapsed.Seconds()):
		return "it injected faults"
	case float64(run.Live.Failed) > mostFailures*float64(run.Live.Count):
		return fmt.Sprintf("%.0f%% of its actions failed", 100*float64(run.Live.Failed)/float64(run.Live.Count))
	case run.Result == state.ResultStopped || run.Phase.Ended() && run.Phase != state.Finished || run.Stop != nil && (run.Stop.Early || run.Stop.Error):
		return "it was cut short"
	case len(run.Gaps) > 0:
		return "it has gaps"
	case !ranItsCourse(run) && run.Elapsed < leastElapsed:
		return "it has gone too short a way"
	}
	return ""
}

func ranItsCourse(run *state.Run) bool { return run.Phase.Ended() && run.Stop == nil }

// evidence is what the clients of a run, real or rehearsed, were seen to do.
type evidence struct {
	basis   state.Basis
	summary metrics.Summary
	tally   *metrics.Set
	// joins are as in model.Outlook.
	joins map[string]float64
	// relied is by population. All of the evidence holds for one that is not listed.
	relied map[string]reliance
}

// sighting is the evidence of one population. Where it is nil, all is unknown.
type sighting struct {
	*evidence
	figures metrics.PopulationFigures
	pace    time.Duration
	// joins is at least 1, and asked is the client-seconds under its curve.
	sessions, joins, asked float64
	// length is a session's, and overstay how long a client stays after its curve has let it go, in seconds.
	length, overstay float64
	// steady is set if length is well known, and speedHolds if it will be the same in the planned run.
	steady, speedHolds bool
}

func (e *evidence) of(p *program.Population, grace time.Duration) *sighting {
	if e == nil || e.summary.Population[p.Name].Sessions.Started == 0 || e.relied[p.Name] == onNothing {
		return nil
	}
	record := e.tally.Sessions(p.Name)
	s := &sighting{
		evidence: e, figures: e.summary.Population[p.Name], pace: p.Pace, length: e.sessionLength(p),
		sessions: float64(record.Started), joins: max(e.joins[p.Name], 1), asked: record.Wanted - record.Denied,
	}
	unfinished := float64(record.Started - record.Completed - record.Failed - record.Interrupted)
	if p.Model == program.Open && unfinished > mostUnfinished*s.sessions || p.Model == program.Closed && s.asked <= 0 {
		return nil
	}
	s.steady, s.speedHolds = s.isSteady(p), e.relied[p.Name] == onAll
	// One that was interrupted stayed for all of its grace.
	s.overstay = grace.Seconds() * min(float64(record.Interrupted)/s.joins, 1)
	if busy := (s.sessions - unfinished - float64(record.Interrupted)) * s.length; busy > s.asked {
		s.overstay = max(s.overstay, (busy-s.asked)/s.joins)
	}
	return s
}

// sessionLength is the mean over the behaviors of the mix that were seen to end, in seconds.
func (e *evidence) sessionLength(p *program.Population) float64 {
	var seconds, weight float64
	for _, m := range p.Mix {
		if mean := e.summary.Behavior[m.Behavior.Name].Duration.Mean; mean != nil {
			seconds, weight = seconds+m.Weight**mean/1000, weight+m.Weight
		}
	}
	return seconds / weight
}

func (s *sighting) sent(action string) float64 { return float64(s.figures.Action[action].Count) }

func (s *sighting) clientSeconds() float64 { return s.asked + s.joins*s.overstay }

// busySeconds is the time for which its clients were there, under either model.
func (s *sighting) busySeconds() float64 {
	if s.asked > 0 {
		return s.clientSeconds()
	}
	return s.sessions * s.length
}

// keptPace is true unless paced clients were seen to miss many of their sessions.
func (s *sighting) keptPace() bool {
	if s == nil || s.pace == 0 {
		return true
	}
	// A client's first session may start up to one pace after it has joined.
	return s.sessions >= (1-mostFailures)*(s.asked/s.pace.Seconds()-s.joins)
}

// sessionRate is one client's, a second.
func (s *sighting) sessionRate() figure {
	if s == nil || !s.speedHolds {
		return exactly(unknown)
	}
	return about(s.sessions / s.clientSeconds())
}

func (s *sighting) clientSecondsEach(outcome string) figure {
	if s == nil || !s.speedHolds || s.summary.Outcome[outcome].Total == nil || *s.summary.Outcome[outcome].Total <= 0 {
		return exactly(unknown)
	}
	return about(s.clientSeconds() / *s.summary.Outcome[outcome].Total)
}

// firstClients is the clients for each join, beyond one for every so many
// sessions. The last in a place leaves, on average, half way through its own.
func (s *sighting) firstClients(sessionsEach int64) float64 {
	if sessionsEach == 0 {
		return 1
	}
	n := float64(sessionsEach)
	return max((n-1)/(2*n), 1-s.sessions/(n*s.joins))
}

// clients is all who started.
func (s *sighting) clients(sessionsEach int64) float64 {
	if sessionsEach == 0 {
		return s.joins
	}
	return s.sessions/float64(sessionsEach) + s.joins*s.firstClients(sessionsEach)
}

// Revise returns the outlook of a run to which another has been applied. Either may be nil.
func Revise(was, now *state.RunForecast) *state.RunForecast {
	if was == nil || now == nil {
		return now
	}
	revised := *now
	if was.BehaviorDigest != now.BehaviorDigest {
		revised.BehaviorDigest = ""
	}
	return &revised
}
