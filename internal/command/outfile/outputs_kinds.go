package outfile

import (
	"bytes"
	"io"
	"os"
	"regexp"
)

// startBytes has room for the long names and reasons that come before the end of a pattern.
const startBytes = 64 << 10

// outputKind tells simload's own files of one format from all others.
type outputKind struct {
	description string
	// start must match what every release wrote, or a job that runs again after an upgrade is refused.
	start *regexp.Regexp
}

var outputKinds = map[FileFormat]outputKind{
	SavedPlan: {"a saved plan", startsWith(`\s*\{\s*"simload_plan_format_version"\s*:`)},
	HTML: {"an HTML report", startsWith(
		`<!doctype html>\s*<html lang="en">\s*<head>(\s*<meta [^>]*>)*\s*<title>[^<]* · simload</title>`)},
	Markdown: {"a Markdown report", startsWith(
		"### \\S+ `+ ?simulation\\..*` \\w+\n(.*\n)*.*\\. Run `.*`, seed -?\\d+\\.\n")},
	CSV: {"a CSV report", startsWith(
		`run,simulation,after_s,until_s,scope,name,action,count,ok,failed,interrupted,skipped,per_second,error_rate` +
			`(,\w+_ms)+(,refused)?\n`)},
	// Other tools write the same elements, so the first suite must be a run's or a test file's.
	JUnit: {"JUnit XML", startsWith(
		`<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite name="` +
			`(simulation\.[^>]*>\s*<properties>\s*<property name="run" |[^"]*\.simtest\.hcl")`)},
	HLog:  {"an HdrHistogram log", startsWith(`(#.*\n)+#Latency in nanoseconds\. A tag names an action;`)},
	Trace: {"a rehearsal's trace", startsWith(`\{"at_s":[^,]+,"population":".*","client_id":-?\d+,"event":"`)},
}

func startsWith(pattern string) *regexp.Regexp { return regexp.MustCompile(`\A` + pattern) }

// readStart returns the start of a file with LF line ends, since a checkout may have changed them.
func readStart(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, startBytes))
	return bytes.ReplaceAll(start, []byte("\r\n"), []byte("\n")), err
}
