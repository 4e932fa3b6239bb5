// Package render prints the results of the commands to standard output, as text or as JSON.
// The JSON types here are a public format, which the manual describes.
package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/providerctl"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/output/reference"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/plugin/install"
)

// formatVersion is in every JSON object that a command prints.
const formatVersion = 1

// Printer prints the result of one command. It has a method for each kind of result.
type Printer struct {
	terminal.Console
	// JSON is the -json flag.
	JSON bool
	// Workspace is the command's, or nil. Results and messages name it, unless it is the default.
	Workspace *workspace.Workspace
}

func (out *Printer) palette() termfmt.Palette { return out.Palette(os.Stdout) }

func printJSON[T any](v T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func printLines(lines []string) error {
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}

// Failure prints a command's error to standard error, as diagnostics if it is about the configuration.
func (out *Printer) Failure(err error) {
	if diags, ok := errors.AsType[*config.Diagnostics](err); ok {
		out.Problems(*diags)
	} else {
		out.Error(err)
	}
}

// Problems prints a configuration's warnings and errors to standard error.
func (out *Printer) Problems(d config.Diagnostics) { out.Diagnostics(d.Diagnostics, d.Files) }

// Validation prints the result of `simload validate`.
func (out *Printer) Validation(d config.Diagnostics) error {
	if out.JSON {
		return printJSON(newValidateJSON(d.Diagnostics))
	}
	out.Problems(d)
	if !d.HasErrors() {
		fmt.Println(out.palette().Good("Success!"), "The configuration is valid.")
	}
	return nil
}

// validateJSON has the shape of `terraform validate -json`, which editors know.
type validateJSON struct {
	FormatVersion int              `json:"format_version"`
	Valid         bool             `json:"valid"`
	ErrorCount    int              `json:"error_count"`
	WarningCount  int              `json:"warning_count"`
	Diagnostics   []diagnosticJSON `json:"diagnostics"`
}

type diagnosticJSON struct {
	Severity string     `json:"severity"`
	Summary  string     `json:"summary"`
	Detail   string     `json:"detail"`
	Range    *rangeJSON `json:"range,omitempty"`
}

type rangeJSON struct {
	Filename string  `json:"filename"`
	Start    posJSON `json:"start"`
	End      posJSON `json:"end"`
}

type posJSON struct {
	Line   int `json:"line"`
	Column int `json:"column"`
	Byte   int `json:"byte"`
}

func newValidateJSON(diags hcl.Diagnostics) validateJSON {
	out := validateJSON{FormatVersion: formatVersion, Valid: !diags.HasErrors(), Diagnostics: []diagnosticJSON{}}
	for _, d := range diags {
		entry := diagnosticJSON{Severity: "error", Summary: d.Summary, Detail: d.Detail}
		if d.Severity == hcl.DiagWarning {
			entry.Severity = "warning"
			out.WarningCount++
		} else {
			out.ErrorCount++
		}
		if r := d.Subject; r != nil {
			entry.Range = &rangeJSON{r.Filename, posJSON(r.Start), posJSON(r.End)}
		}
		out.Diagnostics = append(out.Diagnostics, entry)
	}
	return out
}

// Version prints simload's version and platform.
func (out *Printer) Version(version string) error {
	platform := runtime.GOOS + "_" + runtime.GOARCH
	if !out.JSON {
		return printLines([]string{"simload " + version, "on " + platform})
	}
	return printJSON(struct {
		FormatVersion int    `json:"format_version"`
		Version       string `json:"version"`
		Platform      string `json:"platform"`
	}{formatVersion, version, platform})
}

// Installed prints the result of `simload init`. written says whether the lock file changed.
func (out *Printer) Installed(lock install.Lock, written bool) {
	for _, e := range lock.Entries {
		fmt.Println(termfmt.Safe(fmt.Sprintf("  %s %s, from %s", e.Name, e.Version, cmp.Or(e.Path, e.Source))))
	}
	for _, e := range lock.Modules {
		fmt.Println(termfmt.Safe(fmt.Sprintf("  %s, at commit %.12s", e.Repository(), e.Commit)))
	}
	success := out.palette().Good("Success!")
	switch {
	case len(lock.Entries)+len(lock.Modules) == 0 && !written:
		fmt.Println("Nothing to install: built-in providers and modules in folders need no init.")
	case written:
		fmt.Println(success, "Wrote", install.LockFile+"; commit it.")
	case len(lock.Modules) > 0:
		fmt.Println(success, "What is installed matches", install.LockFile+".")
	default:
		fmt.Println(success, "The providers match", install.LockFile+".")
	}
}

type providersJSON[T []providerctl.Provider | map[string]reference.Provider] struct {
	FormatVersion int `json:"format_version"`
	Providers     T   `json:"providers"`
}

// Providers prints a list of providers.
func (out *Printer) Providers(list []providerctl.Provider) error {
	if out.JSON {
		return printJSON(providersJSON[[]providerctl.Provider]{formatVersion, list})
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, p := range list {
		about := cmp.Or(p.Path, p.Source, "built in")
		if p.Version != "" {
			about += ", version " + p.Version
		}
		if p.Problem != "" {
			about += ": " + p.Problem
		}
		fmt.Fprintf(table, "%s\t%s\n", p.Name, termfmt.Safe(about))
	}
	return table.Flush()
}

// Schemas prints the reference of some providers.
func (out *Printer) Schemas(schemas map[string]reference.Provider, asMarkdown bool) error {
	if out.JSON {
		return printJSON(providersJSON[map[string]reference.Provider]{formatVersion, schemas})
	}
	format := reference.Provider.Text
	if asMarkdown {
		format = reference.Provider.Markdown
	}
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		fmt.Print(format(schemas[name], name))
	}
	return nil
}

// Repair prints what a repair of the store found.
func (out *Printer) Repair(r workspace.RepairResult) error {
	lines := out.heading(out.Workspace.Backend)
	section := func(title string, items []string) {
		if len(items) == 0 {
			return
		}
		lines = append(lines, out.palette().Bold(title))
		for _, item := range items {
			lines = append(lines, "  "+termfmt.Safe(out.named(item)))
		}
		lines = append(lines, "")
	}
	section("Damaged", r.Problems)
	section("Lost", r.Losses)
	section("Copies of what was damaged, which you may delete", r.BackupDirs)
	switch {
	case len(r.Problems) == 0:
		lines = append(lines, "No damage was found.")
	case len(r.Losses) == 0:
		lines = append(lines, "The store is repaired. No pool, result or total was affected.")
	default:
		lines = append(lines, "The store is repaired. All that could be read was kept.")
	}
	if r.FilesNotChecked {
		lines = append(lines, "An agent is using the store, so its files and ledgers were not checked. "+
			out.named("Repair again after `simload destroy`."))
	}
	return printLines(lines)
}
