package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// completion stands in for cobra's own command, which answers an unknown shell
// with its help and exit code 0, and so would put that into a startup file.
func completion() *cobra.Command {
	return &cobra.Command{
		Use:       "completion SHELL",
		Short:     "Print a completion script for bash, zsh, fish or powershell",
		Long:      "Prints a script that completes commands and flags. For bash, it needs the bash-completion package.",
		Example:   "  source <(simload completion bash)\n  simload completion fish > ~/.config/fish/completions/simload.fish",
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(c *cobra.Command, args []string) error {
			switch root := c.Root(); strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(os.Stdout, true)
			case "zsh":
				return root.GenZshCompletion(os.Stdout)
			case "fish":
				return root.GenFishCompletion(os.Stdout, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(os.Stdout)
			}
			return fmt.Errorf("name one shell: %s", strings.Join(c.ValidArgs, ", "))
		},
	}
}

// completesOneDashFlag reports whether a script is asking for the flags that
// begin with its last word, and that has a single dash.
func completesOneDashFlag(args []string) bool {
	if len(args) < 2 || args[0] != cobra.ShellCompRequestCmd && args[0] != cobra.ShellCompNoDescRequestCmd {
		return false
	}
	word := args[len(args)-1]
	return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && !strings.Contains(word, "=")
}

// completeOneDashFlag asks cobra with two dashes and answers with one, since a
// shell drops whatever does not begin as the word that was typed.
func completeOneDashFlag(root *cobra.Command, args []string, out io.Writer) error {
	last := len(args) - 1
	var answer bytes.Buffer
	root.SetOut(&answer)
	root.SetArgs(slices.Concat(withTwoDashes(root, args[:last]), []string{"-" + args[last]}))
	err := root.Execute()
	for line := range strings.Lines(answer.String()) {
		fmt.Fprint(out, strings.TrimPrefix(line, "-"))
	}
	return err
}
