package workspace

import (
	"regexp"
	"strings"
)

// quotedCommand matches a command between backquotes that acts on a workspace.
var quotedCommand = regexp.MustCompile(
	"`simload (validate|plan|apply|destroy|halt|status|dashboard|runs|report|samples|compare|pool|lease|repair)" +
		"\\b[^`\n]*`")

// NameInCommands adds -workspace to each command that a message quotes, so that it acts on the same workspace in any
// shell. Messages come from agents and stored records too, which do not know how the user chose the workspace. It
// leaves a command that names its store, and does nothing if name is "".
func NameInCommands(message, name string) string {
	return quotedCommand.ReplaceAllStringFunc(message, func(command string) string {
		if name == "" || strings.Contains(command, " -workspace ") || strings.Contains(command, " -backend ") {
			return command
		}
		return strings.TrimSuffix(command, "`") + " -workspace " + name + "`"
	})
}
