package hclspec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

const workspacesFolder = "workspaces"

// WorkspaceFile returns the name of the variables file that a workspace reads, if it exists.
func WorkspaceFile(workspace string) string { return workspacesFolder + "/" + workspace + ".simvars" }

// Workspace returns the name of the workspace that the configuration was loaded for.
func (c *Config) Workspace() string { return c.workspace }

// findWorkspaceFile returns the name of the workspace's variables file, or "" if it has none. It then reports the files
// whose names differ only in case or in the extension, unless they are among the inputs.
//
// The names come from listing the folder, so a file system that ignores case gives the same result as any other.
func (l *loader) findWorkspaceFile(inputs []Input) string {
	wanted := WorkspaceFile(l.workspace)
	stem := anyCasePattern(workspacesFolder) + "/" + anyCasePattern(l.workspace)
	names, _ := l.fsys.Glob(stem + ".*") // only an invalid pattern is an error
	if slices.Contains(names, wanted) {
		return wanted
	}
	for _, name := range sortedVisible(names) {
		if slices.ContainsFunc(inputs, func(in Input) bool { return path.Clean(in.File) == name }) {
			continue
		}
		detail := fmt.Sprintf("%s is not read, since the variables of workspace %s are in %s.", name, l.workspace, wanted)
		if strings.Contains(strings.ToLower(name), ".simvar") {
			l.mistakef("File not read", "%s Rename it.", detail)
			continue
		}
		// It may be a data file, or belong to another tool.
		l.diags = append(l.diags, &hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "File not read as variables",
			Detail: detail + " Rename it, or if it is meant for something else, create that file with a comment in it.",
		})
	}
	return ""
}
