//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// tutorialURL is where the page's service listens. The test's has a port of its own.
const tutorialURL = "http://127.0.0.1:8080"

// reader follows the tutorial. A console block holds commands, after "$ ", with their output;
// a diff block edits the file in its title, and any other block with a title is that file.
type reader struct {
	*workspace
	serviceURL string
	exitCode   int
	// last is the latest command, with its output.
	last string
}

func TestTheTutorialDoesWhatItSays(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(moduleRoot + "/docs/tutorial.md")
	must(t, err)
	r := &reader{workspace: newEmptyWorkspace(t)}
	for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
		switch language, name, text := block[1], block[2], block[3]; {
		case language == "console":
			r.enter(text)
		case language == "diff":
			r.edit(name, text)
		case name != "":
			r.write(name, text)
		default:
			t.Fatalf("a reader cannot tell what to do with:\n%s", block[0])
		}
	}
	r.wantValidAndFormatted()
	wantContains(t, "report.html", r.read("report.html"), "log_in")
}

func (r *reader) edit(name, diff string) {
	r.t.Helper()
	side := func(dropped string) string {
		kept := regexp.MustCompile(`(?m)^[`+dropped+`].*\n`).ReplaceAllString(diff, "")
		return regexp.MustCompile(`(?m)^.`).ReplaceAllString(kept, "")
	}
	text, before, after := r.read(name), side("+"), side("-")
	if strings.Count(text, before) != 1 {
		r.t.Fatalf("want once in %s:\n%s--- it holds\n%s", name, before, text)
	}
	r.write(name, strings.Replace(text, before, after, 1))
}

func (r *reader) enter(console string) {
	r.t.Helper()
	for _, exchange := range strings.Split("\n"+console, "\n$ ")[1:] {
		line, shown, _ := strings.Cut(exchange, "\n")
		if r.exitCode != exitOK && line != "echo $?" {
			r.t.Fatalf("%s--- the page does not show the exit code %d", r.last, r.exitCode)
		}
		got := r.output(line)
		r.last = "$ " + line + "\n" + got
		if !patternOf(shown).MatchString(normalizeSpace(strings.ReplaceAll(got, r.serviceURL, tutorialURL))) {
			r.t.Fatalf("%s--- but the page shows\n%s", r.last, shown)
		}
	}
	if r.exitCode != exitOK {
		r.t.Fatalf("%s--- the page does not show the exit code %d", r.last, r.exitCode)
	}
}

// output runs a line in a shell, and returns both streams as a terminal would mix them.
func (r *reader) output(line string) string {
	r.t.Helper()
	if service := regexp.MustCompile(`^go run \./examples/(\S+)/service$`).FindStringSubmatch(line); service != nil {
		r.serviceURL = strings.TrimPrefix(startService(r.t, service[1]), "-var=base_url=")
		return r.serviceURL
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), waitLimit)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-c", fmt.Sprintf("(exit %d); exec %s", r.exitCode, line))
	shell.Dir, shell.Env = r.dir, r.onPath().env
	out, err := shell.CombinedOutput()
	r.exitCode = shell.ProcessState.ExitCode()
	if r.exitCode < 0 {
		r.t.Fatalf("$ %s\n%s%v", line, out, err)
	}
	if line == "simload init" { // as the page says to do for another port
		r.edit("main.sim.hcl", fmt.Sprintf("-  default = %q\n+  default = %q\n", tutorialURL, r.serviceURL))
	}
	return string(out)
}

// normalizeSpace leaves out empty lines, and the padding that depends on the width of figures.
func normalizeSpace(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(text, "─", " ")) {
		if words := strings.Fields(line); len(words) > 0 {
			lines.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return lines.String()
}

// measured is a figure that differs from run to run: one with a unit of time, or a fraction that ends its line.
var measured = regexp.MustCompile(`\b\d+(\\\.\d+)?m?s\b| \d+\\\.\d+$`)

// patternOf returns a pattern for output that the page shows. A line of "…" matches any lines, and within a line it
// matches any text. Counts must be exact.
func patternOf(shown string) *regexp.Regexp {
	pattern := `\A`
	for line := range strings.Lines(normalizeSpace(shown)) {
		if line == "…\n" {
			pattern += `(.*\n)*`
			continue
		}
		quoted := regexp.QuoteMeta(strings.TrimSuffix(line, "\n"))
		pattern += strings.ReplaceAll(measured.ReplaceAllString(quoted, ` ?[\d.]+(m?s)?`), "…", ".+") + `\n`
	}
	return regexp.MustCompile(pattern + `\z`)
}

func TestTheTutorialsOutputMayDifferInTimesAlone(t *testing.T) {
	pattern := patternOf("…\nPASSED  run …\n  50 actions in 10s\n  p95 is 7.926\n")
	for output, want := range map[string]bool{
		"plan\n\nPASSED run a1\n50 actions in 10.1s\np95 is 12\n": true,
		"PASSED run a1\n49 actions in 10s\np95 is 7.926\n":        false,
		"FAILED run a1\n50 actions in 10s\np95 is 7.926\n":        false,
		"PASSED run a1\n50 actions in 10s\np95 is null\n":         false,
		"PASSED run a1\n50 actions in 10s\np95 is 7.926\nError\n": false,
	} {
		equal(t, output, pattern.MatchString(normalizeSpace(output)), want)
	}
}
