package verdict

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// A simulation can replace the built-in "errors" threshold with a custom one, which judges only the failures that
// its condition reads. This file finds the other failures, and applies the built-in rules to them.

// uncheckedFailures are the failed attempts that no figure in a custom "errors" threshold counts, by series.
type uncheckedFailures map[metrics.Key]uncheckedSeries

type uncheckedSeries struct {
	kinds map[string]int64
	// maxCost is the most time that one of these failures can have cost its client.
	maxCost time.Duration
}

// findUncheckedFailures returns nil if the simulation has no custom "errors" threshold.
func findUncheckedFailures(r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals) uncheckedFailures {
	i := slices.IndexFunc(thresholds, isCustomErrors)
	if i < 0 || thresholds[i].Condition == nil {
		return nil
	}
	t := thresholds[i]
	counted, _ := totals.ForWindow(builtInWindow(r, t))
	judged, duration := totals.ForWindow(t.Window)
	if t.Window.Until == 0 {
		judged = counted // what comes before `after` is a warm-up, whose failures of the same kinds are meant to pass
	}
	judgedSeries := maps.Collect(judged.EachSeries())
	var paths [][]string
	unchecked := uncheckedFailures{}
	for key, series := range counted.EachSeries() {
		if series.Failed == 0 {
			continue
		}
		if paths == nil {
			paths = pathsRead(t, judged.Summarize(duration, r.Declared))
		}
		kinds := maps.Collect(series.EachError())
		if seen := judgedSeries[key]; seen != nil {
			for kind, count := range seen.EachError() {
				if slices.ContainsFunc(paths, func(path []string) bool { return countsFailure(path, key, kind) }) {
					kinds[kind] -= count
				}
			}
		}
		maps.DeleteFunc(kinds, func(_ string, count int64) bool { return count <= 0 })
		longest := series.Service.Max()
		if series.Unanswered > 0 {
			longest += state.MaxBackoff
		}
		unchecked[key] = uncheckedSeries{kinds: kinds, maxCost: longest}
	}
	return unchecked
}

func isCustomErrors(t *program.Threshold) bool {
	return t.Name == program.ErrorsThreshold && !t.BuiltIn
}

// builtInWindow returns the part of a run that built-in thresholds judge: all of it, or a search step's window.
func builtInWindow(r *state.Run, t *program.Threshold) state.Window {
	if r.SearchStep != nil {
		return t.Window
	}
	return state.Window{}
}

// pathsRead returns the paths that a condition names, and those that it reaches by iterating over collections.
func pathsRead(t *program.Threshold, summary metrics.Summary) [][]string {
	paths := append([][]string{}, t.Condition.Reads()...)
	text, err := json.Marshal(summary)
	if err != nil {
		return paths // judgeSummary fails the threshold for that
	}
	figures := figure.Parse(text, paths)
	isCollection := func(path []string) bool { return figure.At(figures, path...).Kind() == value.KindJSON }
	if !slices.ContainsFunc(paths, isCollection) {
		return paths
	}
	return append(paths, t.Condition.FiguresUsed(figures)...)
}

// countsFailure reports whether the figure at a path counts a series' failures of one kind.
func countsFailure(path []string, key metrics.Key, kind string) bool {
	if key.Auxiliary != "" && (len(path) == 0 || path[0] != "apart") {
		return false
	}
	owners := map[string]string{
		"apart": key.Auxiliary, "population": key.Population, "action": key.Action, "route": key.RouteName(),
	}
	for len(path) > 2 && owners[path[0]] == path[1] {
		path = path[2:]
	}
	switch {
	case len(path) == 1:
		return slices.Contains([]string{"error_rate", "failed", "ok"}, path[0])
	case len(path) != 2 || path[0] != "errors":
		return false
	case metrics.IsStatusClass(path[1]):
		return strings.HasPrefix(kind, strings.TrimSuffix(path[1], "xx"))
	}
	return path[1] == kind
}

func (u uncheckedFailures) where(match func(metrics.Key) bool) uncheckedFailures {
	part := maps.Clone(u)
	maps.DeleteFunc(part, func(key metrics.Key, _ uncheckedSeries) bool { return !match(key) })
	return part
}

func (u uncheckedFailures) ofPopulation(name string) uncheckedFailures {
	return u.where(func(key metrics.Key) bool { return key.Population == name })
}

func (u uncheckedFailures) inTotals() uncheckedFailures {
	return u.where(func(key metrics.Key) bool { return key.Auxiliary == "" })
}

func (u uncheckedFailures) ofAction(name string) uncheckedFailures {
	return u.where(func(key metrics.Key) bool { return key.Action == name })
}

func (u uncheckedFailures) byKind() map[string]int64 {
	kinds := map[string]int64{}
	for _, series := range u {
		for kind, count := range series.kinds {
			kinds[kind] += count
		}
	}
	return kinds
}

func (u uncheckedFailures) count() (sum int64) {
	for _, count := range u.byKind() {
		sum += count
	}
	return sum
}

// maxSeconds returns the most time that the failures can have cost their clients.
func (u uncheckedFailures) maxSeconds() (sum float64) {
	for _, series := range u {
		for _, count := range series.kinds {
			sum += float64(count) * series.maxCost.Seconds()
		}
	}
	return sum
}

// exceedShare reports whether the failures are more than allowedShare of the attempts in f.
func (u uncheckedFailures) exceedShare(f *metrics.Figures) bool {
	return float64(u.count()) > allowedShare*float64(f.OK+f.Failed)
}

// explain adds to a broken rule why it applies despite the custom "errors" threshold.
func (u uncheckedFailures) explain(broken *brokenRule) *brokenRule {
	if broken == nil {
		return nil
	}
	kinds := u.byKind()
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		counts = append(counts, fmt.Sprintf("%d %s", kinds[kind], kind))
	}
	why := fmt.Sprintf(`your threshold "errors" does not read these failures, so the built-in rule holds for them: %s. `+
		"To allow them, have its condition read them", strings.Join(counts, ", "))
	if broken.explanation != "" {
		why = broken.explanation + "; " + why
	}
	broken.explanation = why
	return broken
}

// firstBrokenRule returns the first rule of the built-in "errors" threshold that the failures break, or nil.
func (u uncheckedFailures) firstBrokenRule(r *state.Run, t *program.Threshold, totals *metrics.Totals) *brokenRule {
	if u.count() == 0 {
		return nil
	}
	counted, duration := totals.ForWindow(builtInWindow(r, t))
	m, sessions := counted.Summarize(duration, r.Declared), maps.Collect(counted.EachSessions())
	for _, name := range slices.Sorted(maps.Keys(m.Population)) {
		path, p, part := "population."+name, m.Population[name], u.ofPopulation(name).inTotals()
		if part.exceedShare(&p.Figures) {
			return part.explain(rateRule(path+".error_rate", p.ErrorRate))
		}
		if s := sessions[name]; s != nil && part.maxSeconds() > allowedFailingTime*s.Wanted {
			if broken := failingTimeRule(path, &p); broken != nil {
				return part.explain(broken)
			}
		}
		if broken := part.actionRule(path, p.Action); broken != nil {
			return broken
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Route)) {
		part := u.where(func(key metrics.Key) bool { return key.Auxiliary == "" && key.RouteName() == name })
		if broken := part.actionRule("route."+name, m.Route[name].Action); broken != nil {
			return broken
		}
	}
	for key, a := range apartActions(m.Apart) {
		part := u.where(func(k metrics.Key) bool { return k.Auxiliary == key.Auxiliary && k.Action == key.Action })
		if broken := apartActionRule(key, a, part.count()); broken != nil {
			return part.explain(broken)
		}
	}
	return nil
}

// actionRule finds an action that never worked, unless the custom threshold counts nearly all of its failures.
func (u uncheckedFailures) actionRule(path string, actions map[string]metrics.Figures) *brokenRule {
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		if a, part := actions[name], u.ofAction(name); a.OK == 0 && part.exceedShare(&a) {
			return part.explain(actionRule(path, map[string]metrics.Figures{name: a}))
		}
	}
	return nil
}

// sessionRules applies the built-in rules to the sessions and starts that unchecked failures may have ended.
func (u uncheckedFailures) sessionRules(path string, p *metrics.PopulationFigures) *brokenRule {
	s := &p.Sessions
	var failed int64
	for name := range p.Action {
		reason := metrics.ActionFailed(name)
		failed += min(s.Failures[reason]+s.Failures["on_start: "+reason], u.ofAction(name).count())
	}
	if broken := shareRule(path+".sessions.failed", failed, allSessions(s)-failed, "sessions failed"); broken != nil {
		broken.value = float64(s.Failed)
		return u.explain(broken)
	}
	if broken := unansweredRule(path, p, failed, u.byKind()[metrics.KindUnanswered]); broken != nil {
		return u.explain(broken)
	}
	// Which action failed a start is not recorded, so failed starts are attributed to the checked failures first.
	starts := max(s.FailedStarts-(p.Failed-u.count()), 0)
	broken := shareRule(path+".sessions.failed_starts", starts, s.Clients, "clients failed in on_start")
	if broken != nil {
		broken.value = float64(s.FailedStarts)
	}
	return u.explain(broken)
}
