package acceptance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/fault/cases"
)

const (
	// resultWidth is what is left of 80 columns after a result's indentation.
	resultWidth = 74
	// maxListedCases bounds the failing cases, and the inconclusive ones, that a result's text lists.
	maxListedCases = 20
)

// Summary returns text such as "2 passed, 1 failed."
func (results Results) Summary() string {
	text := fmt.Sprintf("%d passed, %d failed", results.Count(Passed), results.Count(Failed))
	for _, status := range []Status{Errored, Stopped, Skipped} {
		if n := results.Count(status); n > 0 && status == Errored {
			text += fmt.Sprintf(", %d with an error", n)
		} else if n > 0 {
			text += fmt.Sprintf(", %d %s", n, status)
		}
	}
	return text + "."
}

// Text returns a line for the test and, below that, why it did not pass.
func (r *Result) Text(p termfmt.Palette) string {
	labels := map[Status]string{
		Passed: p.Good("PASS"), Failed: p.Bad("FAIL"), Errored: p.Bad("ERROR"),
		Stopped: p.Warn("STOP"), Skipped: p.Faint("SKIP"),
	}
	text := termfmt.Pad(labels[r.Status], len("ERROR")) + " " + termfmt.Safe(r.Name)
	if r.Status == Skipped {
		return text + "\n"
	}
	text += "  " + p.Faint(value.FormatDuration(r.duration().Round(time.Millisecond))) + "\n"
	for line := range strings.Lines(r.detail()) {
		text += strings.TrimRight("      "+termfmt.Safe(strings.TrimSuffix(line, "\n")), " ") + "\n"
	}
	return text
}

func optionalLine(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text + "\n"
}

func (r *Result) detail() string {
	text, failures := optionalLine("", r.Error), r.Failures
	if r.Faults != nil {
		text += r.casesText()
		failures = r.lateFailures // casesText has the others
	}
	for _, f := range failures {
		text += f.text("")
	}
	if len(r.Failures) > 0 {
		text += optionalLine("Failed actions:\n  ", strings.Join(r.FailedActions, "\n  "))
	}
	for _, warning := range r.Warnings {
		text += optionalLine("Warning: ", warning)
	}
	return text
}

func (f Failure) text(indent string) string {
	text := indent + f.Message + "\n"
	indent += "  "
	if f.Location != "" {
		text += optionalLine(indent+f.Location+": ", f.Condition)
	} else {
		text += optionalLine(indent, f.Condition)
	}
	for _, v := range f.Values {
		text += optionalLine(indent+"  "+v.Name+" is ", v.Value)
	}
	return text + optionalLine(indent+"  ", f.Error) + optionalLine(indent, f.Remedy)
}

func (r *Result) casesText() string {
	if len(r.Faults.Cases) == 0 {
		return ""
	}
	counts := string(r.Faults.Stage) + ": "
	verdicts := []cases.Verdict{cases.Passed, cases.Failed, cases.Retried, cases.Missed}
	if r.Error != "" { // a count of passed cases would suggest that the test passed
		counts, verdicts = counts+"no verdict after ", verdicts[1:]
	}
	counts += termfmt.Count(int64(r.Cases)) + " case"
	if r.Cases > 1 {
		counts += "s"
	}
	for _, v := range verdicts {
		if n := r.countCases(v); n > 0 {
			counts += fmt.Sprintf(", %s %s", termfmt.Count(int64(n)), v)
		}
	}
	sections := []string{counts + "\n", faultTable(r.Faults), measurementsText(r.Faults)}
	sections = append(sections, r.failingCasesText(), inconclusiveText(r.Faults))
	return strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n")
}

// faultTable has a row for each call that was failed, and a column for each kind of fault.
func faultTable(stage *cases.StageResult) string {
	cells, legend := faultCells(stage)
	if len(cells) == 0 {
		return ""
	}
	header := ""
	for _, kind := range stage.Kinds {
		header += "  " + termfmt.Pad(string(kind), len("retried"))
	}
	sites, widest := stage.FailedSites(), 0
	for _, site := range sites {
		widest = max(widest, termfmt.Width(termfmt.Safe(site.String())))
	}
	nameWidth := min(widest, resultWidth-len(header))
	text := strings.TrimRight(termfmt.Pad("call", nameWidth)+header, " ") + "\n"
	for _, site := range sites {
		row := termfmt.Safe(site.String())
		if termfmt.Width(row) > nameWidth { // a long name gets lines of its own
			text, row = text+wrapLines(row), ""
		}
		row = termfmt.Pad(row, nameWidth)
		for _, kind := range stage.Kinds {
			cell := cmp.Or(cells[cases.Fault{CallSite: site, Kind: kind}], "-")
			row += "  " + termfmt.Pad(cell, max(len(kind), len("retried")))
		}
		text += strings.TrimRight(row, " ") + "\n"
	}
	return text + legend
}

func wrapLines(text string) string { return strings.Join(termfmt.Wrap(text, resultWidth), "\n") + "\n" }

// faultCells returns each fault's cell: the verdict if it was injected alone, or else "passed/ran" and a legend.
func faultCells(stage *cases.StageResult) (cells map[cases.Fault]string, legend string) {
	labels := map[cases.Verdict]string{cases.Passed: "ok", cases.Failed: "FAIL"}
	cells = map[cases.Fault]string{}
	passed, ran := map[cases.Fault]int{}, map[cases.Fault]int{}
	for _, c := range stage.Cases {
		if len(c.Injected) == 1 {
			cells[c.Injected[0]] = cmp.Or(labels[c.Verdict], string(c.Verdict))
			continue
		}
		for _, f := range c.Injected {
			ran[f]++
			if c.Verdict == cases.Passed {
				passed[f]++
			}
		}
	}
	for f, n := range ran {
		if cells[f] == "" {
			cells[f] = fmt.Sprintf("%d/%d", passed[f], n)
			legend = "n/m: the call was failed only in combinations, and n of those m passed.\n"
		}
	}
	return cells, legend
}

func measurementsText(stage *cases.StageResult) (text string) {
	for _, c := range stage.Cases {
		if c.Observed == nil {
			continue
		}
		text += c.Injected.String() + "\n"
		for _, name := range strings.Fields("attempts backoff_ms gave_up_after_ms circuit_opened_after recovered_after_ms") {
			text += fmt.Sprintf("  %-22s%s\n", name, readPath(encode(c.Observed), []string{name}).Value)
		}
	}
	return text
}

// failingCasesText lists the failing cases that contain no smaller one, with their failures and replay commands.
func (r *Result) failingCasesText() (text string) {
	minimal := 0
	failures := r.Failures[:len(r.Failures)-len(r.lateFailures)]
	for i, f := range failures {
		startsCase := i == 0 || !slices.Equal(f.Injected, failures[i-1].Injected)
		if startsCase {
			minimal++
		}
		if minimal > maxListedCases {
			continue
		}
		if startsCase {
			text += cmp.Or(f.Injected.String(), "Without a fault") + "\n"
		}
		text += f.text("  ")
		if i+1 == len(failures) || failures[i+1].Replay != f.Replay {
			text += optionalLine("  Replay: ", f.Replay)
		}
	}
	if minimal > maxListedCases {
		text += fmt.Sprintf("And %s more; -json has them all.\n", termfmt.Count(int64(minimal-maxListedCases)))
	}
	if n := r.countCases(cases.Failed) - minimal; n > 0 {
		text += fmt.Sprintf("Larger failing cases that contain one of these: %s.\n", termfmt.Count(int64(n)))
	}
	return text
}

// inconclusiveText explains, once for each call, why its cases have no verdict.
func inconclusiveText(stage *cases.StageResult) string {
	var lines []string
	for _, c := range stage.Cases {
		reason := " was retried, which hides how its failure is handled. Switch retries off with resilience_off."
		if c.Verdict == cases.Missed {
			reason = " was not called, so its fault never fired. Look for a cache, an open breaker, or a race between calls."
		}
		line := wrapLines(termfmt.Safe(c.At.String() + reason))
		if !c.Verdict.IsConclusive() && len(lines) < maxListedCases && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}
