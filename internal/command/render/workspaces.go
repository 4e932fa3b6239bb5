package render

import (
	"errors"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/command/workspacectl"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/state"
)

// workspaceName returns the name that messages must give, or "".
func (out *Printer) workspaceName() string {
	if out.Workspace == nil {
		return ""
	}
	return out.Workspace.NameForMessages()
}

// named adds the workspace to the commands that a text quotes.
func (out *Printer) named(text string) string {
	return workspace.NameInCommands(text, out.workspaceName())
}

// inWorkspace returns " in workspace NAME", or "" if messages need not name it.
func (out *Printer) inWorkspace() string {
	if name := out.workspaceName(); name != "" {
		return " in workspace " + name
	}
	return ""
}

// workspaceLine returns a line that names the workspace, with a line break before it, or "".
func (out *Printer) workspaceLine() string {
	if name := out.workspaceName(); name != "" {
		return "\nIn workspace " + name + "."
	}
	return ""
}

// Error prints an error to standard error.
func (out *Printer) Error(err error) { out.Console.Error(errors.New(out.named(err.Error()))) }

// Warning prints a warning to standard error.
func (out *Printer) Warning(text string) { out.Console.Warning(out.named(text)) }

// Note prints a plain line to standard error, unless the text is empty.
func (out *Printer) Note(text string) { terminal.Note(out.named(text)) }

// Confirm asks a question, which it ends with the workspace and a question mark. It fails unless the answer is "yes".
func (out *Printer) Confirm(question string) error {
	return out.Console.Confirm(question + out.inWorkspace() + "?")
}

// heading returns the lines that say which workspace a result is for. There are none for the embedded default.
func (out *Printer) heading(b state.Backend) []string {
	switch {
	case b.Shared():
		return []string{"In " + termfmt.Safe(b.String()) + ":", ""}
	case out.workspaceName() != "":
		return []string{"In workspace " + out.palette().Bold(workspace.NameOf(b)) + ":", ""}
	}
	return nil
}

func (out *Printer) printHeading(b state.Backend) {
	for _, line := range out.heading(b) {
		fmt.Println(line)
	}
}

// Workspaces prints the result of `simload workspace list`, with a star at the current one.
func (out *Printer) Workspaces(l workspacectl.Listing) error {
	if !slices.Contains(l.Names, l.Current) {
		defer out.Console.Warning(fmt.Sprintf("the current workspace, %s, does not exist.", l.Current))
	}
	if out.JSON {
		return printJSON(struct {
			FormatVersion int      `json:"format_version"`
			Workspace     string   `json:"workspace"`
			Workspaces    []string `json:"workspaces"`
		}{formatVersion, l.Current, l.Names})
	}
	var lines []string
	for _, name := range l.Names {
		if name == l.Current {
			lines = append(lines, "* "+out.palette().Good(name))
		} else {
			lines = append(lines, "  "+name)
		}
	}
	return printLines(lines)
}

// Selected prints the result of `simload workspace new` or `select`. created says whether the workspace is new.
func (out *Printer) Selected(name string, created bool) error {
	if !created {
		return printLines([]string{out.palette().Good(fmt.Sprintf("Switched to workspace %q.", name))})
	}
	return printLines([]string{
		out.palette().Good(fmt.Sprintf("Created and switched to workspace %q.", name)),
		"It has its own runs, history and pools, and reads " + hclspec.WorkspaceFile(name) + " if that exists.",
	})
}

// Deleted prints the result of `simload workspace delete`.
func (out *Printer) Deleted(name string, lost []string) error {
	lines := []string{out.palette().Good(fmt.Sprintf("Deleted workspace %q.", name))}
	for _, what := range lost {
		lines = append(lines, "  with "+termfmt.Safe(what))
	}
	return printLines(lines)
}
