package verdict

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/cluster/steering"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// A built-in threshold has a condition on the whole run, plus the rules in this file. The rules check each
// population separately, so that a large healthy population cannot hide a small failing one.

const (
	// allowedShare is the share of attempts or sessions that may fail or go unsent.
	allowedShare = 0.01
	// allowedFailingTime is the share of client time that failures may take. It is larger than allowedShare, since one
	// timeout lasts as long as many answers.
	allowedFailingTime = 0.05
)

// brokenRule describes a rule that did not hold, as a condition on the figure that shows it.
type brokenRule struct {
	// path follows "metrics." in a condition, and requirement is the rest, such as "<= 0.01".
	path, requirement string
	value             float64
	explanation       string
	// noData is set if the rule had nothing to judge.
	noData bool
}

func (b *brokenRule) result(t *program.Threshold) state.ThresholdResult {
	result := state.ThresholdResult{
		Name: t.Name, Window: t.Window, Verdict: state.Failed, Error: b.explanation,
		Condition: "metrics." + b.path + " " + b.requirement,
		Figures:   []state.Figure{{Path: b.path, Value: strconv.FormatFloat(b.value, 'f', -1, 64)}},
	}
	if b.noData {
		result.Verdict = state.NoData
	}
	return result
}

func hasApartActions(m *metrics.Summary) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.Apart)), metrics.IsApartAction)
}

// noteApart says so if the figures that a rule has judged have failures that the totals lack.
func (b *brokenRule) noteApart(totals, judged *metrics.Summary) *brokenRule {
	if judged.Failed != totals.Failed {
		b.explanation = strings.TrimPrefix(b.explanation+"; this counts the actions with apart = true", "; ")
	}
	return b
}

// firstBrokenRule returns the first rule of a built-in threshold that did not hold, or nil.
func firstBrokenRule(t *program.Threshold, r *state.Run, m *metrics.Summary, unchecked uncheckedFailures) *brokenRule {
	for _, name := range slices.Sorted(maps.Keys(m.Population)) {
		path, p := "population."+name, m.Population[name]
		var broken *brokenRule
		switch t.Name {
		case program.ErrorsThreshold:
			broken = cmp.Or(rateRule(path+".error_rate", p.ErrorRate), failingTimeRule(path, &p), actionRule(path, p.Action))
		case program.SessionsThreshold:
			broken = sessionRules(path, &p, t.ExcusesFailedActions(), unchecked.ofPopulation(name))
		case program.DeliveredThreshold:
			broken = cmp.Or(deliveryRules(path, &p), totalRule(path, &p, r, t.TotalSessions[name]))
		}
		if broken != nil {
			return broken
		}
	}
	switch t.Name {
	case program.ErrorsThreshold:
		return cmp.Or(routeRule(m.Route), apartRule(m.Apart))
	case program.SessionsThreshold:
		return endedRule(r, &m.Sessions)
	case program.DeliveredThreshold:
		return cmp.Or(queueRules(m.Queue), targetRule(r, m))
	}
	return nil
}

func rateRule(path string, rate *float64) *brokenRule {
	if rate != nil && *rate > allowedShare {
		return &brokenRule{path: path, requirement: atMost(allowedShare), value: *rate}
	}
	return nil
}

func failingTimeRule(path string, p *metrics.PopulationFigures) *brokenRule {
	if share := p.Sessions.FailingTime; share > allowedFailingTime {
		return &brokenRule{
			path: path + ".sessions.failing_time", requirement: atMost(allowedFailingTime), value: share,
			explanation: "its clients lost that share of their time to failed attempts, and sent less meanwhile",
		}
	}
	return nil
}

// actionRule finds an action that never worked, however rare it is.
func actionRule(path string, actions map[string]metrics.Figures) *brokenRule {
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		if a := actions[name]; a.Failed > 0 && a.OK == 0 {
			return &brokenRule{
				path: path + "." + figure.Path("action", name, "ok"), requirement: "> 0",
				explanation: "the action failed every time",
			}
		}
	}
	return nil
}

func routeRule(routes map[string]metrics.GroupFigures) *brokenRule {
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		if broken := actionRule("route."+name, routes[name].Action); broken != nil {
			return broken
		}
	}
	return nil
}

// apartActions yields the figures of each action of each shared client, and of each action with apart = true, sorted
// by their names.
func apartActions(auxiliary map[string]metrics.GroupFigures) iter.Seq2[metrics.Key, metrics.Figures] {
	return func(yield func(metrics.Key, metrics.Figures) bool) {
		for _, owner := range slices.Sorted(maps.Keys(auxiliary)) {
			if !strings.HasPrefix(owner, "client.") && !metrics.IsApartAction(owner) {
				continue
			}
			actions := auxiliary[owner].Action
			for _, name := range slices.Sorted(maps.Keys(actions)) {
				if !yield(metrics.Key{Auxiliary: owner, Action: name}, actions[name]) {
					return
				}
			}
		}
	}
}

func apartRule(auxiliary map[string]metrics.GroupFigures) *brokenRule {
	for key, a := range apartActions(auxiliary) {
		if broken := apartActionRule(key, a, a.Failed); broken != nil {
			return broken
		}
	}
	return nil
}

// apartActionRule breaks if over half of the attempts of one of apartActions failed. There may be too few attempts
// to use allowedShare, which a single failure would exceed.
func apartActionRule(key metrics.Key, a metrics.Figures, failed int64) *brokenRule {
	total := a.OK + a.Failed
	if failed <= total/2 {
		return nil
	}
	owner := "shared client"
	if metrics.IsApartAction(key.Auxiliary) {
		owner = "action"
	}
	return &brokenRule{
		path:        fmt.Sprintf("apart[%q].%s", key.Auxiliary, figure.Path("action", key.Action, "failed")),
		requirement: atMost(float64(total / 2)), value: float64(a.Failed),
		explanation: fmt.Sprintf("%d of the %s's %d attempts failed", a.Failed, owner, total),
	}
}

// sessionRules judges one population's sessions. If the simulation has a custom "errors" threshold, a failed action
// counts against a session only if that threshold reads no figure that counts the failure.
func sessionRules(path string, p *metrics.PopulationFigures, hasCustom bool, unchecked uncheckedFailures) *brokenRule {
	s, unanswered := &p.Sessions, p.Errors[metrics.KindUnanswered]
	// The custom threshold covers failed actions only if some session completed or was interrupted without failing.
	excusesActions := hasCustom && (s.Completed > 0 || s.Interrupted > unanswered)
	if excusesActions {
		byRate := rateRule(path+".sessions.behavior_failure_rate", s.BehaviorFailureRate)
		return cmp.Or(byRate, unchecked.sessionRules(path, p), interruptionRules(path, p))
	}
	return cmp.Or(
		rateRule(path+".sessions.failure_rate", s.FailureRate),
		shareRule(path+".sessions.failed_starts", s.FailedStarts, s.Clients, "clients failed in on_start"),
		unansweredRule(path, p, s.Failed, unanswered),
		interruptionRules(path, p),
	)
}

// unansweredRule counts the sessions that were cut off with an unanswered attempt among those that failed.
func unansweredRule(path string, p *metrics.PopulationFigures, failed, unanswered int64) *brokenRule {
	cutOff, total := min(unanswered, p.Sessions.Interrupted), allSessions(&p.Sessions)
	allowed := int64(allowedShare * float64(total))
	if cutOff == 0 || failed+cutOff <= allowed {
		return nil
	}
	return &brokenRule{
		path: path + ".errors." + metrics.KindUnanswered, requirement: atMost(float64(max(allowed-failed, 0))),
		value:       float64(p.Errors[metrics.KindUnanswered]),
		explanation: fmt.Sprintf("%d of %d sessions failed, or were cut off waiting for an answer", failed+cutOff, total),
	}
}

// allSessions returns the started or the ended sessions, whichever are more. In a part of a run, more may end.
func allSessions(s *metrics.SessionFigures) int64 {
	return max(s.Started, s.Completed+s.Failed+s.Interrupted)
}

// wasStoppedInOnStart reports whether a run was stopped before its first session was due, and every client completed
// on_start, which is then all that there is to judge.
func wasStoppedInOnStart(r *state.Run, s *metrics.SessionFigures) bool {
	return r.Stop != nil && s.FailureRate == nil && s.Clients > 0 && s.FailedStarts == 0
}

// endedRule keeps an active run from passing before any of its sessions has ended.
func endedRule(r *state.Run, s *metrics.SessionFigures) *brokenRule {
	if r.Phase.Ended() || s.Completed+s.Failed+s.Interrupted > 0 {
		return nil
	}
	return &brokenRule{
		path: "sessions.completed", requirement: "> 0", noData: true, explanation: "no session has ended yet",
	}
}

// interruptionRules finds a population whose sessions were interrupted before they showed anything.
func interruptionRules(population string, p *metrics.PopulationFigures) *brokenRule {
	path, s := population+".sessions", &p.Sessions
	ended := s.Completed + s.Failed + s.Interrupted
	switch {
	case s.Stuck > ended/2:
		return &brokenRule{
			path: path + ".stuck", requirement: atMost(float64(ended / 2)), value: float64(s.Stuck), noData: true,
			explanation: "most sessions were interrupted in a wait that no client ever got past",
		}
	case ended > 0 && ended == s.Interrupted && len(p.Action) > 0 && p.OK+p.Failed == 0:
		return &brokenRule{
			path: population + ".ok", requirement: "> 0", noData: true,
			explanation: "every session was interrupted before any of its actions was answered",
		}
	}
	return nil
}

func deliveryRules(path string, p *metrics.PopulationFigures) *brokenRule {
	s := &p.Sessions
	if p.Refused > 0 {
		return &brokenRule{
			path: path + ".refused", requirement: "== 0", value: float64(p.Refused),
			explanation: "those actions failed before they could be sent",
		}
	}
	return cmp.Or(
		rateRule(path+".sessions.shortfall", &s.Shortfall),
		shareRule(path+".sessions.missed", s.Missed, s.Started, "paced sessions were missed"),
		shareRule(path+".sessions.missed_ticks", s.MissedTicks, s.Ticks, "background ticks were missed"),
	)
}

// totalRule finds a population that did not carry out its total_sessions. It exempts a step of `simload search` and a
// run that was stopped for another reason than its queues, since neither is meant to reach the total.
func totalRule(path string, p *metrics.PopulationFigures, r *state.Run, total int64) *brokenRule {
	if total > 0 && r.Stop != nil && r.Stop.Starved {
		return starvedRule(path, p.Sessions.Starved, total, true)
	}
	if total == 0 || !r.Phase.Ended() || r.Stop != nil || r.SearchStep != nil {
		return nil
	}
	if p.Sessions.Started >= total {
		return starvedRule(path, p.Sessions.Starved, total, false)
	}
	return &brokenRule{
		path: path + ".sessions.started", requirement: fmt.Sprint(">= ", total), value: float64(p.Sessions.Started),
		explanation: "the population ended before it had started its total_sessions",
	}
}

// shareRule breaks if more than the allowed share of bad and good together is bad.
func shareRule(path string, bad, good int64, what string) *brokenRule {
	total := bad + good
	allowed := int64(allowedShare * float64(total))
	if bad <= allowed {
		return nil
	}
	return &brokenRule{
		path: path, requirement: atMost(float64(allowed)), value: float64(bad),
		explanation: fmt.Sprintf("%d of %d %s", bad, total, what),
	}
}

func atMost(limit float64) string { return "<= " + strconv.FormatFloat(limit, 'f', -1, 64) }

// targetRule finds a population that has a target and missed it.
func targetRule(r *state.Run, m *metrics.Summary) *brokenRule {
	for _, name := range slices.Sorted(maps.Keys(r.Targets)) {
		status := r.Targets[name]
		why := steering.MissReason(r, &status)
		if why == "" {
			continue
		}
		broken := &brokenRule{
			path: "outcome." + status.Outcome + ".per_minute", requirement: "follows its target",
			explanation: fmt.Sprintf("population.%s missed its target: %s", name, why),
		}
		if rate := m.Outcome[status.Outcome].PerMinute; rate != nil {
			broken.value = *rate
		}
		return broken
	}
	return nil
}
