//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// outputFlag is a flag that names a file to write. Flags of one kind may replace each other's files.
type outputFlag struct{ command, flag, kind string }

var (
	planFlag = outputFlag{"plan", "-out", "plan"}
	csvFlag  = outputFlag{"report", "-csv", "csv"}
)

var outputFlags = []outputFlag{
	planFlag,
	{"report", "-html", "html"},
	{"report", "-markdown", "markdown"},
	{"report", "-junit", "junit"},
	csvFlag,
	{"report", "-hlog", "hlog"},
	{"test", "-junit", "junit"},
	{"rehearse", "-trace", "trace"},
}

// ownFile names the file that the flag writes. It has no extension, so only its content shows its kind.
func (f outputFlag) ownFile() string { return f.command + f.flag }

// otherToolsFiles resemble simload's own outputs.
var otherToolsFiles = map[string]string{
	"notes.md":    "### ✅ `simulation.main` passed\n\nSo we shipped it.\n",
	"index.html":  "<!doctype html>\n<html lang=\"en\">\n<head>\n<title>simload</title>\n",
	"results.csv": "run,simulation,owner\n1,main,ana\n",
	"data.json":   `{"note": "x", "simload_plan_format_version": 1}`,
	"other.hlog":  "#[Histogram log format version 1.3]\n#[StartTime: 1.000 (seconds since epoch)]\n",
	"unit.xml": `<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="0" errors="0" time="0.100">
  <testsuite name="simulation.unit" tests="1" failures="0" errors="0" time="0.100"></testsuite>
</testsuites>`,
}

const (
	isRead          = "the configuration reads it; choose another name, or delete the file first"
	isOfAnotherKind = "that simload wrote; choose another name, or delete the file first"
	hasSourceName   = "as part of the configuration; choose another name"
	isInDataFolder  = "it is in the data folder"
)

const outputsConfig = `
action "http_request" "get" {
  path = "/work"
  mock { result = { status = 200 } }
}
behavior "visit" {
  step "get" { do = [action.get] }
}
simulation "main" {
  population "users" {
    behaviors      = { visit = 1 }
    arrivals       = 100
    total_sessions = 2
  }
}`

// newOutputsWorkspace has a finished run, a test, and the file that each flag wrote.
func newOutputsWorkspace(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspaceWith(t, noRaceBinary, t.TempDir())
	w.write("main.sim.hcl", outputsConfig)
	w.write("main.simtest.hcl", `test "visits" { behavior = behavior.visit }`)
	w.apply(exitOK)
	w.awaitQuiet()
	for _, f := range outputFlags {
		w.run(exitOK, f.command, f.flag, f.ownFile())
	}
	return w
}

func (w *workspace) removeConfiguration() {
	w.t.Helper()
	sources, err := filepath.Glob(filepath.Join(w.dir, "*.hcl"))
	must(w.t, err)
	for _, name := range sources {
		must(w.t, os.Remove(name))
	}
}

// contentOrMissing reads a file that may not exist.
func (w *workspace) contentOrMissing(name string) string {
	text, err := os.ReadFile(filepath.Join(w.dir, name))
	if err != nil {
		return "(missing)"
	}
	return string(text)
}

// wantRefused requires that the command says why, and neither writes the file nor sends anything.
func (w *workspace) wantRefused(f outputFlag, name, why string, more ...string) {
	w.t.Helper()
	before, sent := w.contentOrMissing(name), w.target.total()
	c := w.run(exitError, append([]string{f.command, f.flag, name}, more...)...)
	c.complains(f.flag+" will not write to "+name, why)
	equal(w.t, "what it printed", c.stdout.String(), "")
	equal(w.t, name+" is as it was", w.contentOrMissing(name) == before, true)
	equal(w.t, "requests", w.target.total(), sent)
}

// wantReplaced gives a file some content, and requires that the flag writes a new file in its place.
func (w *workspace) wantReplaced(f outputFlag, content string) {
	w.t.Helper()
	w.write("earlier", content)
	path := filepath.Join(w.dir, "earlier")
	before, err := os.Stat(path)
	must(w.t, err)
	w.run(exitOK, f.command, f.flag, "earlier")
	after, err := os.Stat(path)
	must(w.t, err)
	equal(w.t, f.ownFile()+" wrote a new file", !os.SameFile(before, after) && after.Size() > 0, true)
}

func TestAnOutputReplacesItsOwnKind(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	for _, f := range outputFlags {
		w.wantReplaced(f, "")
		for _, earlier := range outputFlags {
			if earlier.kind == f.kind {
				w.wantReplaced(f, w.read(earlier.ownFile()))
			}
		}
	}
	csv := w.read(csvFlag.ownFile())
	w.wantReplaced(csvFlag, strings.Replace(csv, ",refused\n", "\n", 1)) // the first release's header
	w.wantReplaced(csvFlag, strings.ReplaceAll(csv, "\n", "\r\n"))
}

func TestAnOutputNeverReplacesAnotherKind(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	w.removeConfiguration() // or each of these commands would start a provider
	for name, text := range otherToolsFiles {
		w.write(name, text)
	}
	for _, f := range outputFlags {
		for _, earlier := range outputFlags {
			if earlier.kind != f.kind {
				w.wantRefused(f, earlier.ownFile(), isOfAnotherKind)
			}
		}
		for name := range otherToolsFiles {
			w.wantRefused(f, name, isOfAnotherKind)
		}
	}

	w.run(exitError, "report", "-html", "new.html", "-junit", "-", "-csv", "results.csv").complains(isOfAnotherKind)
	equal(t, "another flag's file", w.contentOrMissing("new.html"), "(missing)")
	w.write("-", "notes")
	w.wantRefused(planFlag, "-", isOfAnotherKind)
}

func TestAnOutputTakesNoNameThatSimloadReads(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	must(t, os.Symlink("main.sim.hcl", filepath.Join(w.dir, "to-main")))
	must(t, os.Symlink(".simload", filepath.Join(w.dir, "to-data")))
	for _, f := range outputFlags {
		for _, name := range []string{
			"main.sim.hcl", "to-main", "new.sim.hcl", "new.simtest.hcl", "new.auto.simvars", lockFile,
		} {
			w.wantRefused(f, name, hasSourceName)
		}
		for _, name := range []string{".simload/format_version", ".simload/backend.json", "to-data/new"} {
			w.wantRefused(f, name, isInDataFolder)
		}
	}
	w.env = append(w.env, "SIMLOAD_DATA_DIR=not-made-yet")
	w.wantRefused(planFlag, "not-made-yet", isInDataFolder)
}

func TestAnOutputNeverReplacesAFileThatIsRead(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	for _, f := range outputFlags {
		name := f.ownFile()
		w.write("reads.sim.hcl", `locals { data = file("`+name+`") }`)
		must(t, os.Symlink(name, filepath.Join(w.dir, name+".soft")))
		must(t, os.Link(filepath.Join(w.dir, name), filepath.Join(w.dir, name+".hard")))
		for _, spelling := range []string{name, name + ".soft", name + ".hard", "../" + filepath.Base(w.dir) + "/" + name} {
			w.wantRefused(f, spelling, isRead)
		}
		before := w.read(name)
		for _, noSuchPath := range []string{name + "/", "missing/../" + name} {
			w.run(exitError, f.command, f.flag, noSuchPath).complains("writing " + f.flag + " to " + noSuchPath)
		}
		fromElsewhere := w.command("-chdir", w.dir, f.command, f.flag, name)
		fromElsewhere.cmd.Dir = t.TempDir()
		fromElsewhere.start().exits(exitError).complains(isRead)
		equal(t, name+" is as it was", w.read(name) == before, true)
	}
}

func TestEveryWayOfReadingAFileProtectsIt(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	w.write("team/kept", w.read(csvFlag.ownFile()))
	w.write("team/team.sim.hcl", "")
	w.write("include.sim.hcl", `simload { include = ["team"] }`)
	w.write("names.sim.hcl", `variable "name" { default = "kept" }`)
	url := strings.Replace(w.target.url, "http", "nats", 1)
	for _, reader := range []struct{ file, text string }{
		{"team/team.sim.hcl", `locals { rows = csv(var.name) }`},
		{"team/team.sim.hcl", "action \"http_request\" \"upload\" {\n path = \"/\"\n body_file = var.name\n}"},
		{"team/team.sim.hcl", "provider \"websocket\" {\n tls { ca_file = var.name }\n}"},
		{"team/team.sim.hcl", "simload {\n backend \"nats\" {\n url = \"" + url + "\"\n credentials_file = var.name\n}\n}"},
		{"team/team.simtest.hcl", "test \"reads\" {\n behavior = behavior.visit\n params = { text = file(var.name) }\n}"},
		{"team/team.sim.hcl", "locals { rows = csv(\"kept\") }\nbroken {"},
		{"team/team.sim.hcl", "variable \"unset\" {}\nlocals { rows = csv(\"kept\", { columns = var.unset }) }"},
	} {
		w.write(reader.file, reader.text)
		w.wantRefused(csvFlag, "team/kept", isRead)
		w.write(reader.file, "")
	}
	w.wantRefused(csvFlag, "team/kept", isRead, "-credentials-file", "team/kept")

	w.write("empty", "")
	w.write("team/team.sim.hcl", `locals { text = file(var.name) }`)
	for _, f := range outputFlags {
		if f.command != "report" {
			w.wantRefused(f, "empty", isRead, "-var-file", "empty")
			w.wantRefused(f, "empty", isRead, "-var", "name=../empty")
		}
	}
}

func TestAReportReplacesItsFileWhateverTheConfiguration(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	earlier := w.read(csvFlag.ownFile())
	for _, text := range []string{
		`locals { names_it_without_reading = "earlier" }`,
		`variable "unset" { sensitive = true }`,
		"simload {\n required_providers { gone = { path = \"./gone\" } }\n}\naction \"gone_call\" \"a\" {}",
		"broken {",
	} {
		w.write("more.sim.hcl", text)
		w.wantReplaced(csvFlag, earlier)
	}
	w.removeConfiguration()
	w.wantReplaced(csvFlag, earlier)
}

func TestPipesWorkAsOutputsAndAsInputs(t *testing.T) {
	t.Parallel()
	w := newOutputsWorkspace(t)
	path := filepath.Join(w.dir, "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	for _, f := range outputFlags {
		received := make(chan []byte, 1)
		go func() {
			data, _ := os.ReadFile(path) // a failure shows as no data
			received <- data
		}()
		w.run(exitOK, f.command, f.flag, "pipe")
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().IsRegular() {
			t.Fatalf("%s %s replaced the pipe", f.command, f.flag)
		}
		equal(t, f.ownFile()+" wrote to the pipe", len(<-received) > 0, true)
	}

	w.write("more.sim.hcl", `variable "needed" {}`)
	c := w.command("plan", "-out", "plan-out", "-var-file", "/dev/stdin")
	c.cmd.Stdin = strings.NewReader("needed = 1\n")
	c.start().exits(exitOK).prints("Saved the plan")
}
