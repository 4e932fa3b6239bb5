package acceptance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/engine"
	"github.com/simload/simload/internal/faults"
	"github.com/simload/simload/internal/ink"
)

const (
	// tableWidth is what an indented result has of 80 columns.
	tableWidth = 74
	// mostShown bounds the failing cases, and the undecided ones, that a result's text goes into.
	mostShown = 20
)

// JudgeCase is Judge for a test with faults.
func JudgeCase(t *compile.Test, end *engine.Ending, c faults.Case, seen faults.Observations) Outcome {
	if t.Faults.Stage == compile.Mechanism {
		t = forMechanism(*t, len(c) > 0)
	}
	o := Judge(t, end, fields{"injected": encode(append(faults.Case{}, c...)), "observed": encode(seen)})
	if len(c) > 0 { // a fault may well turn a session away from a forced step
		o.Failures = slices.DeleteFunc(o.Failures, func(f Failure) bool { return f.Kind == OfForce })
	}
	return o
}

// forMechanism lets sessions fail under a fault, and asks only that they do not without one.
func forMechanism(t compile.Test, faulty bool) *compile.Test {
	t.Roles = slices.Clone(t.Roles)
	for i, r := range t.Roles {
		own := *r
		own.MayFail, t.Roles[i] = faulty, &own
	}
	if !faulty {
		t.Assertions = nil
	}
	return &t
}

// AddCases takes in what a stage found. outcomes has the failed cases, by their text.
func (r *Result) AddCases(found faults.Findings, outcomes map[string]Outcome, replay func(faults.Case) string) {
	r.Faults = &found
	for _, t := range found.Trials {
		var o Outcome
		if t.Blamed {
			o.Failures = outcomes[t.Injected.String()].Failures
		}
		for i := range o.Failures {
			if o.Failures[i].Injected = t.Injected; len(t.Injected) > 0 {
				o.Failures[i].Replay = replay(t.Injected)
			} else {
				o.Mishaps = outcomes[""].Mishaps
			}
		}
		r.Add(o)
	}
	for _, site := range found.Unreached {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s came only under a fault, and was never failed itself; raise at_once.", site))
	}
	if n := r.count(faults.Retried) + r.count(faults.Missed); n > 0 && r.Passed {
		r.Abandon(Broken, fmt.Sprintf("No verdict on %s of the cases.", ink.Count(int64(n))))
	}
}

// LeftOff says why resilience_on did not follow resilience_off.
func (r *Result) LeftOff(why string, stopped bool) {
	status := Broken
	if stopped {
		status = Stopped
	}
	r.Abandon(status, strings.TrimSpace(r.Error+"\nRESILIENCE MAY STILL BE OFF in the service; switch it on yourself.\n"+why))
}

func (r *Result) count(v faults.Verdict) (n int) {
	for _, t := range r.Faults.Trials {
		if t.Verdict == v {
			n++
		}
	}
	return n
}

func (r *Result) cases() string {
	if len(r.Faults.Trials) == 0 {
		return ""
	}
	counts, verdicts := string(r.Faults.Stage)+": ", []faults.Verdict{faults.Passed, faults.Failed, faults.Retried, faults.Missed}
	if r.Error != "" { // a count of passes would read as the test's own
		counts, verdicts = counts+"no verdict after ", verdicts[1:]
	}
	counts += ink.Count(int64(r.Cases)) + " case"
	if r.Cases > 1 {
		counts += "s"
	}
	for _, v := range verdicts {
		if n := r.count(v); n > 0 {
			counts += fmt.Sprintf(", %s %s", ink.Count(int64(n)), v)
		}
	}
	sections := []string{counts + "\n", table(r.Faults), measurements(r.Faults), r.blame(), undecided(r.Faults)}
	return strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n")
}

// table has a row for each call that was failed, and in its cells the cases of one fault,
// or the combinations of a fault that never ran alone.
func table(found *faults.Findings) string {
	words := map[faults.Verdict]string{faults.Passed: "ok", faults.Failed: "FAIL", faults.Retried: "retried", faults.Missed: "missed"}
	var sites []faults.Site
	cells, first := map[faults.Fault]string{}, 0
	for _, t := range found.Trials {
		for _, f := range t.Injected {
			if !slices.Contains(sites, f.Site) {
				sites, first = append(sites, f.Site), max(first, ink.Width(ink.Safe(f.String())))
			}
			if len(t.Injected) == 1 {
				cells[f] = words[t.Verdict]
			}
		}
	}
	if len(cells) == 0 {
		return ""
	}
	legend := ""
	for f, count := range combinations(found) {
		if cells[f] == "" {
			cells[f], legend = count, "n/m: the call was failed only in combinations, and n of those m passed.\n"
		}
	}
	head := ""
	for _, kind := range found.Kinds {
		head += "  " + ink.Pad(string(kind), len("retried"))
	}
	first = min(first, tableWidth-len(head))
	text := strings.TrimRight(ink.Pad("call", first)+head, " ") + "\n"
	for _, site := range sites {
		row := ink.Safe(site.String())
		if ink.Width(row) > first { // a long name has lines of its own
			text, row = text+strings.Join(ink.Wrap(row, tableWidth), "\n")+"\n", ""
		}
		row = ink.Pad(row, first)
		for _, kind := range found.Kinds {
			row += "  " + ink.Pad(cmp.Or(cells[faults.Fault{Site: site, Kind: kind}], "-"), max(len(kind), len("retried")))
		}
		text += strings.TrimRight(row, " ") + "\n"
	}
	return text + legend
}

// combinations gives, for each fault, how many cases with it and another passed, of those that ran.
func combinations(found *faults.Findings) map[faults.Fault]string {
	passed, ran, counts := map[faults.Fault]int{}, map[faults.Fault]int{}, map[faults.Fault]string{}
	for _, t := range found.Trials {
		if len(t.Injected) < 2 {
			continue
		}
		for _, f := range t.Injected {
			if ran[f]++; t.Verdict == faults.Passed {
				passed[f]++
			}
			counts[f] = fmt.Sprintf("%d/%d", passed[f], ran[f])
		}
	}
	return counts
}

func measurements(found *faults.Findings) (text string) {
	for _, t := range found.Trials {
		if t.Observed == nil {
			continue
		}
		text += t.Injected.String() + "\n"
		for _, name := range []string{"attempts", "backoff_ms", "gave_up_after_ms", "circuit_opened_after", "recovered_after_ms"} {
			text += fmt.Sprintf("  %-22s%s\n", name, read(encode(t.Observed), []string{name}).Value)
		}
	}
	return text
}

func (r *Result) blame() string {
	var b strings.Builder
	blamed := 0
	for i, f := range r.Failures {
		if i == 0 || !slices.Equal(f.Injected, r.Failures[i-1].Injected) {
			if blamed++; blamed <= mostShown {
				b.WriteString(cmp.Or(f.Injected.String(), "Without a fault") + "\n")
			}
		}
		if blamed > mostShown {
			continue
		}
		if b.WriteString(f.text("  ")); f.Replay != "" && (i+1 == len(r.Failures) || r.Failures[i+1].Replay != f.Replay) {
			b.WriteString("  Replay: " + f.Replay + "\n")
		}
	}
	if blamed > mostShown {
		fmt.Fprintf(&b, "And %s more; -json has them all.\n", ink.Count(int64(blamed-mostShown)))
	}
	if n := r.count(faults.Failed) - blamed; n > 0 {
		fmt.Fprintf(&b, "Larger failing cases that hold one of these: %s.\n", ink.Count(int64(n)))
	}
	return b.String()
}

// undecided says once for each call why its cases have no verdict.
func undecided(found *faults.Findings) string {
	var lines []string
	for _, t := range found.Trials {
		line := fmt.Sprintf("%s was retried, which hides how its failure is handled. Switch retries off with resilience_off.", t.At)
		if t.Verdict == faults.Missed {
			line = fmt.Sprintf("%s did not come, so its fault never fired. Look for a cache, an open breaker, or a race between calls.", t.At)
		}
		if line = strings.Join(ink.Wrap(ink.Safe(line), tableWidth), "\n") + "\n"; !t.Verdict.Decided() && len(lines) < mostShown && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}
