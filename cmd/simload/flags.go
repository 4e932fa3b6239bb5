package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// withTwoDashes rewrites each -flag as --flag, or cobra would read it as many short flags. Values are not changed.
func withTwoDashes(root *cobra.Command, args []string) []string {
	takesValue := map[string]bool{}
	var collect func(*cobra.Command)
	collect = func(c *cobra.Command) {
		c.LocalFlags().VisitAll(func(f *pflag.Flag) { takesValue["--"+f.Name] = f.NoOptDefVal == "" })
		for _, sub := range c.Commands() {
			collect(sub)
		}
	}
	collect(root)

	out := append([]string{}, args...) // not nil, or cobra would read os.Args
	for i := 0; i < len(out) && out[i] != "--"; i++ {
		if len(out[i]) > 2 && out[i][0] == '-' && out[i][1] != '-' {
			out[i] = "-" + out[i]
		}
		if takesValue[out[i]] {
			i++
		}
	}
	return out
}

// variableFlag is -var or -var-file. Both add to one list, since their order matters.
type variableFlag struct {
	inputs *[]hclspec.Input
	file   bool
}

func (f variableFlag) String() string { return "" }

// Type names pflag's type for a repeatable flag, so that shell completion keeps offering the flag.
func (f variableFlag) Type() string { return "stringArray" }

func (f variableFlag) Set(text string) error {
	name, given, hasValue := strings.Cut(text, "=")
	switch {
	case f.file && text == "":
		return errors.New("name a file")
	case f.file:
		*f.inputs = append(*f.inputs, hclspec.Input{File: text})
	case !hasValue || name == "":
		return errors.New("write it as name=value")
	default:
		*f.inputs = append(*f.inputs, hclspec.Input{Name: name, Text: given})
	}
	return nil
}

func (a *app) addVariableFlags(c *cobra.Command) {
	c.Flags().Var(variableFlag{&a.inputs, false}, "var", "set a variable, as `name=value`")
	c.Flags().Var(variableFlag{&a.inputs, true}, "var-file", "read variables from this `file`")
}

func addTargetFlag(c *cobra.Command, targets *[]string) {
	c.Flags().StringArrayVar(targets, "target", nil, "change only the simulation at this `address`")
}

func (a *app) withJSONFlag(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVar(&a.out.JSON, "json", false, "print one JSON object")
	return c
}

func addInputFlag(c *cobra.Command, input *bool) {
	c.Flags().BoolVar(input, "input", true, "allow questions; -input=false never asks")
}

func addOutputFlag(c *cobra.Command, outputs *[]outfile.Output, format outfile.Format, usage string) {
	c.Flags().Func(format.Flag, usage, func(path string) error {
		// If the file name was forgotten, path is the next flag.
		if path == "" || path != fileio.Stdout && path[0] == '-' {
			return errors.New("name a file, or - for standard output")
		}
		if path == "/dev/stdout" { // opening that by name would replace a file that the shell appends to
			path = fileio.Stdout
		}
		*outputs = append(*outputs, outfile.Output{Format: format, Path: path})
		return nil
	})
}

// checkOutputs rejects outputs that clash or would overwrite a protected file. It reports whether any uses stdout.
func (a *app) checkOutputs(ctx context.Context, outputs []outfile.Output) (bool, error) {
	var flags []string
	for _, o := range outputs {
		if o.Path == fileio.Stdout {
			flags = append(flags, "-"+o.Format.Flag)
		}
	}
	usesStdout := len(flags) > 0
	if a.out.JSON {
		flags = append(flags, "-json")
	}
	if len(flags) > 1 {
		return false, fmt.Errorf("%s cannot share standard output; name a file", strings.Join(flags, " and "))
	}
	return usesStdout, outfile.Check(ctx, a.workspace, a.inputs, outputs...)
}

// commandLine adds the flags that choose the workspace and the folder, and the variables, to a command. It quotes the
// result for a shell.
func (a *app) commandLine(words []string, inputs []hclspec.Input) string {
	name := cmp.Or(a.backend.workspace, a.workspace.NameForMessages())
	if name != "" {
		words = append(words, "-workspace", name)
	}
	words = append(words, a.backend.given...)
	if a.chdir != "" {
		words = append(words, "-chdir", a.chdir)
	}
	for _, in := range inputs {
		if in.File != "" {
			words = append(words, "-var-file", in.File)
		} else {
			words = append(words, "-var", in.Name+"="+in.Text)
		}
	}
	return shellescape.QuoteCommand(words)
}

// embeddedBackend is the value of -backend that selects the store in the data folder.
const embeddedBackend = "embedded"

// backendFlags say which store a command is for, and how to reach it.
type backendFlags struct {
	urls, workspace string
	// given are the flags that read found on the command line, with their values but without any password.
	given    []string
	settings state.Backend
}

type backendFlag struct {
	value            *string
	name, env, usage string
}

func (f *backendFlags) list() []backendFlag {
	return []backendFlag{
		{&f.urls, "backend", "SIMLOAD_BACKEND", "the NATS servers, as `URL[,URL]`"},
		{&f.settings.CredentialsFile, "credentials-file", "SIMLOAD_CREDENTIALS_FILE", "a NATS credentials `file`"},
		{&f.settings.CAFile, "tls-ca-file", "SIMLOAD_TLS_CA_FILE", "a `file` of authorities to check the servers against"},
		{&f.settings.CertFile, "tls-cert-file", "SIMLOAD_TLS_CERT_FILE", "a client certificate's `file`"},
		{&f.settings.KeyFile, "tls-key-file", "SIMLOAD_TLS_KEY_FILE", "the `file` of that certificate's key"},
		{&f.settings.ServerName, "tls-server-name", "SIMLOAD_TLS_SERVER_NAME",
			"the `name` to expect in the servers' certificates"},
	}
}

func (a *app) withBackendFlags(c *cobra.Command) *cobra.Command {
	c.PersistentFlags().StringVar(&a.backend.workspace, "workspace", "", "the workspace's `name` (or SIMLOAD_WORKSPACE)")
	for _, f := range a.backend.list() {
		// The environment's value is not used as the default, since help would print it, with any password.
		c.PersistentFlags().StringVar(f.value, f.name, "", f.usage+" (or "+f.env+")")
	}
	return c
}

// read returns the settings, but for the workspace, from the flags or else from the environment.
func (f *backendFlags) read() (o workspace.BackendOverride, err error) {
	o.ServersByFlag = f.urls != ""
	for _, flag := range f.list() {
		if text := *flag.value; text != "" && flag.value == &f.urls {
			addresses := state.Backend{URLs: strings.Split(text, ",")}.Addresses()
			f.given = append(f.given, "-"+flag.name, strings.Join(addresses, ","))
		} else if text != "" {
			f.given = append(f.given, "-"+flag.name, text)
		}
		*flag.value = cmp.Or(*flag.value, os.Getenv(flag.env))
	}
	if f.urls == embeddedBackend {
		return workspace.BackendOverride{Embedded: true}, nil
	}
	o.Backend = f.settings
	if f.urls != "" {
		if o.URLs, err = state.ParseURLs(f.urls); err != nil {
			return o, fmt.Errorf("-backend: %w", err)
		}
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		return o, errors.New("-tls-cert-file and -tls-key-file go together; give both")
	}
	return o, nil
}

// completion replaces cobra's command, which for an unknown shell would succeed and put its help in a startup file.
func completion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Long:  "Prints a script that completes commands and flags. For bash, it needs the bash-completion package.",
		Example: "  source <(simload completion bash)\n" +
			"  simload completion fish > ~/.config/fish/completions/simload.fish",
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(c *cobra.Command, args []string) error {
			root := c.Root()
			switch strings.Join(args, " ") {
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

// completesOneDashFlag reports whether a completion script is asking to complete a flag that has a single dash.
func completesOneDashFlag(args []string) bool {
	if len(args) < 2 || args[0] != cobra.ShellCompRequestCmd && args[0] != cobra.ShellCompNoDescRequestCmd {
		return false
	}
	last := args[len(args)-1]
	return strings.HasPrefix(last, "-") && !strings.HasPrefix(last, "--") && !strings.Contains(last, "=")
}

// completeOneDashFlag completes -flag as --flag and removes the extra dash, since completions must match what was
// typed.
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
