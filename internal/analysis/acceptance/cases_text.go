package acceptance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/fault/cases"
)

const (
	// tableWidth is what an indented result has of 80 columns.
	tableWidth = 74
	// mostShown bounds the failing cases, and the undecided ones, that a result's text goes into.
	mostShown = 20
)

func (r *Result) cases() string {
	if len(r.Faults.Cases) == 0 {
		return ""
	}
	counts, verdicts := string(r.Faults.Stage)+": ", []cases.Verdict{cases.Passed, cases.Failed, cases.Retried, cases.Missed}
	if r.Error != "" { // a count of passes would read as the test's own
		counts, verdicts = counts+"no verdict after ", verdicts[1:]
	}
	counts += termfmt.Count(int64(r.Cases)) + " case"
	if r.Cases > 1 {
		counts += "s"
	}
	for _, v := range verdicts {
		if n := r.count(v); n > 0 {
			counts += fmt.Sprintf(", %s %s", termfmt.Count(int64(n)), v)
		}
	}
	sections := []string{counts + "\n", table(r.Faults), measurements(r.Faults), r.blame(), undecided(r.Faults)}
	return strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n")
}

// table has a row for each call that was failed, and in its cells the cases of one fault,
// or the combinations of a fault that never ran alone.
func table(found *cases.StageResult) string {
	cells := singles(found)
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
		head += "  " + termfmt.Pad(string(kind), len("retried"))
	}
	sites, widest := failedSites(found)
	first := min(widest, tableWidth-len(head))
	text := strings.TrimRight(termfmt.Pad("call", first)+head, " ") + "\n"
	for _, site := range sites {
		row := termfmt.Safe(site.String())
		if termfmt.Width(row) > first { // a long name has lines of its own
			text, row = text+strings.Join(termfmt.Wrap(row, tableWidth), "\n")+"\n", ""
		}
		row = termfmt.Pad(row, first)
		for _, kind := range found.Kinds {
			row += "  " + termfmt.Pad(cmp.Or(cells[cases.Fault{CallSite: site, Kind: kind}], "-"), max(len(kind), len("retried")))
		}
		text += strings.TrimRight(row, " ") + "\n"
	}
	return text + legend
}

// failedSites are in the order that they were first failed. widest is in columns.
func failedSites(found *cases.StageResult) (sites []cases.CallSite, widest int) {
	for _, t := range found.Cases {
		for _, f := range t.Injected {
			if !slices.Contains(sites, f.CallSite) {
				sites, widest = append(sites, f.CallSite), max(widest, termfmt.Width(termfmt.Safe(f.String())))
			}
		}
	}
	return sites, widest
}

// singles gives a word for each fault that ran alone.
func singles(found *cases.StageResult) map[cases.Fault]string {
	words := map[cases.Verdict]string{cases.Passed: "ok", cases.Failed: "FAIL", cases.Retried: "retried", cases.Missed: "missed"}
	cells := map[cases.Fault]string{}
	for _, t := range found.Cases {
		if len(t.Injected) == 1 {
			cells[t.Injected[0]] = words[t.Verdict]
		}
	}
	return cells
}

// combinations gives, for each fault, how many cases with it and another passed, of those that ran.
func combinations(found *cases.StageResult) map[cases.Fault]string {
	passed, ran, counts := map[cases.Fault]int{}, map[cases.Fault]int{}, map[cases.Fault]string{}
	for _, t := range found.Cases {
		if len(t.Injected) < 2 {
			continue
		}
		for _, f := range t.Injected {
			if ran[f]++; t.Verdict == cases.Passed {
				passed[f]++
			}
			counts[f] = fmt.Sprintf("%d/%d", passed[f], ran[f])
		}
	}
	return counts
}

func measurements(found *cases.StageResult) (text string) {
	for _, t := range found.Cases {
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
	failures := r.Failures[:len(r.Failures)-len(r.outsidePasses)]
	for i, f := range failures {
		if i == 0 || !slices.Equal(f.Injected, failures[i-1].Injected) {
			if blamed++; blamed <= mostShown {
				b.WriteString(cmp.Or(f.Injected.String(), "Without a fault") + "\n")
			}
		}
		if blamed > mostShown {
			continue
		}
		if b.WriteString(f.text("  ")); f.Replay != "" && (i+1 == len(failures) || failures[i+1].Replay != f.Replay) {
			b.WriteString("  Replay: " + f.Replay + "\n")
		}
	}
	if blamed > mostShown {
		fmt.Fprintf(&b, "And %s more; -json has them all.\n", termfmt.Count(int64(blamed-mostShown)))
	}
	if n := r.count(cases.Failed) - blamed; n > 0 {
		fmt.Fprintf(&b, "Larger failing cases that hold one of these: %s.\n", termfmt.Count(int64(n)))
	}
	return b.String()
}

// undecided says once for each call why its cases have no verdict.
func undecided(found *cases.StageResult) string {
	var lines []string
	for _, t := range found.Cases {
		line := fmt.Sprintf("%s was retried, which hides how its failure is handled. Switch retries off with resilience_off.", t.At)
		if t.Verdict == cases.Missed {
			line = fmt.Sprintf("%s did not come, so its fault never fired. Look for a cache, an open breaker, or a race between calls.", t.At)
		}
		if line = strings.Join(termfmt.Wrap(termfmt.Safe(line), tableWidth), "\n") + "\n"; !t.Verdict.IsConclusive() && len(lines) < mostShown && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}
