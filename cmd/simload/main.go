// Simload plans, applies and destroys load, as Terraform does infrastructure.
//
// This package only parses the command line. Each command calls a package in
// internal/command for its work, and internal/command/render to print the result.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/render"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// exitCode is an error that only sets the exit code, for a command that has already printed its result.
type exitCode int

const (
	exitError   exitCode = 1
	exitChanges exitCode = 2
	exitFailed  exitCode = 3
	exitStopped exitCode = 4
)

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// exitFor holds the exit code of each result other than success.
var exitFor = map[state.Result]error{state.ResultFailed: exitFailed, state.ResultStopped: exitStopped}

// app holds what all commands share.
type app struct {
	out       render.Printer
	workspace *workspace.Workspace
	chdir     string
	backend   backendFlags
	// nameErr is why SIMLOAD_WORKSPACE or the selection is not a valid name, for a command that runs all the same.
	nameErr error
	// inputs are the -var and -var-file flags.
	inputs []hclspec.Input
}

func main() { os.Exit(int(run(os.Args[1:]))) }

func run(args []string) exitCode {
	keyring.OfProcess() // before any child process can inherit the key
	a := &app{}
	err := execute(a.root(), args)
	defer a.warnOfDamage(err)
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return code
	}
	a.out.Failure(err)
	return exitError
}

// warnOfDamage prints a warning if the command used a damaged store, unless failure already reports the damage.
func (a *app) warnOfDamage(failure error) {
	if _, reported := errors.AsType[*workspace.DamageError](failure); reported || a.workspace == nil {
		return
	}
	if damage := a.workspace.Damage(); damage != nil {
		a.out.Warning(workspace.NameInCommands(damage.Error(), a.workspace.NameForMessages()))
	}
}

func execute(root *cobra.Command, args []string) error {
	if completesOneDashFlag(args) {
		return completeOneDashFlag(root, args, os.Stdout)
	}
	root.SetArgs(withTwoDashes(root, separateCurlArgs(args)))
	return root.Execute()
}

// root returns the command tree. Help lists the commands in the order in which they are added here.
func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "simload",
		Short: "Plan, apply and destroy load",
		Long: "simload is Terraform for load. The *.sim.hcl files in a folder declare clients, behaviors and\n" +
			"traffic; plan shows how that differs from what is running, apply ramps to it, destroy drains it.\n" +
			"Flags take one dash or two.",
		Version:           versionText(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.setUp,
	}
	root.SetVersionTemplate("simload {{.Version}}\n")
	fitHelp(root)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s -help`", err, c.CommandPath())
	})
	root.PersistentFlags().StringVar(&a.chdir, "chdir", "", "work in this `folder`")
	root.PersistentFlags().BoolVar(&a.out.NoColor, "no-color", false, "print without colour")

	cobra.EnableCommandSorting = false
	root.AddGroup(&cobra.Group{ID: "loop", Title: "Main commands:"})
	for _, c := range []*cobra.Command{a.plan(), a.apply(), a.destroy(), a.halt()} {
		c.GroupID = "loop"
		root.AddCommand(a.withBackendFlags(c))
	}
	root.AddCommand(a.init(), a.withWorkspaceFlag(a.validate()), a.format())
	root.AddCommand(a.withStoreResolved(a.try()), a.withStoreResolved(a.test()))
	imports := commandGroup("import", "Print a configuration made from HAR, OpenAPI or curl",
		importHAR(), importOpenAPI(), importCurl())
	root.AddCommand(a.withWorkspaceFlag(a.rehearse()), a.withWorkspaceFlag(a.graph()), imports, a.providers())
	pools := commandGroup("pool", "Show and restore pools", a.poolStatus(), a.poolRestore(), a.poolUnspend())
	leases := commandGroup("lease", "Borrow a pool's items for another tool", a.acquire(), a.renew(), a.release())
	for _, c := range []*cobra.Command{
		a.status(), a.dashboard(), a.runs(), a.report(), a.samples(), a.compare(), a.search(),
		pools, leases, a.workspaces(), a.repair(), a.agent(),
	} {
		root.AddCommand(a.withBackendFlags(c))
	}
	root.AddCommand(keygen(), a.version(), completion(), serveAgent(), a.servePage(), serveProvider())
	return root
}

// setUp runs before every command. It applies the global flags and creates the workspace.
func (a *app) setUp(c *cobra.Command, _ []string) (err error) {
	if a.chdir != "" {
		if err := os.Chdir(a.chdir); err != nil {
			return err
		}
	}
	var override workspace.BackendOverride
	if c.Flags().Lookup("backend") != nil {
		if override, err = a.backend.read(); err != nil {
			return err
		}
	}
	a.workspace, err = workspace.New(override)
	if err != nil || c.Flags().Lookup("workspace") == nil {
		return err
	}
	a.out.Workspace = a.workspace
	a.nameErr = a.nameWorkspace(c)
	if _, isTolerant := c.Annotations[anySelection]; isTolerant && !c.Flags().Changed("workspace") {
		return nil
	}
	return a.nameErr
}

// nameWorkspace takes the workspace's name from the flag, or else the environment, or else the selection.
func (a *app) nameWorkspace(c *cobra.Command) error {
	name, source := a.backend.workspace, workspace.NamedByFlag
	if name == "" {
		name, source = os.Getenv(string(workspace.NamedByEnvironment)), workspace.NamedByEnvironment
	}
	if name == "" && c.Name() == "agent" {
		return nil // it belongs to no folder
	} else if name == "" {
		return a.workspace.UseSelection()
	}
	if err := state.CheckWorkspaceName(name); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	a.workspace.Override.Workspace, a.workspace.Override.NamedBy = name, source
	return nil
}

// commandGroup returns a parent for subcommands. Without its RunE, a mistyped subcommand would print help and exit 0.
func commandGroup(name, short string, members ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error { return c.Help() },
	}
	c.AddCommand(members...)
	return c
}

// fitHelp wraps descriptions and flags to the terminal, or without one to 80 columns.
func fitHelp(root *cobra.Command) {
	columns := func() int { return min(cmp.Or(terminal.Width(os.Stdout), 80), 110) }
	cobra.AddTemplateFunc("columns", columns)
	cobra.AddTemplateFunc("reflow", func(text string) string {
		return strings.Join(termfmt.Wrap(strings.ReplaceAll(text, "\n", " "), columns()), "\n")
	})
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsagesWrapped columns"))
	root.SetHelpTemplate("{{or .Long .Short | reflow}}\n\n{{.UsageString}}")
}

// catchSignals delivers SIGINT and SIGTERM on the channel, until release is called.
func catchSignals() (signals <-chan os.Signal, release func()) {
	c := make(chan os.Signal, 4)
	signal.Notify(c, os.Interrupt, syscall.SIGTERM)
	return c, func() { signal.Stop(c) }
}

// ignoreSIGPIPE keeps a closed pipe, as after Ctrl-C with `| tee`, from ending the command before it has stopped the
// load. It does not use signal.Ignore, whose effect the agent would inherit.
func ignoreSIGPIPE() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// version is set by the build, with -X main.version.
var version string

// versionText returns version, or else what Go recorded: the module's version, or the checkout's tag or commit.
func versionText() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (a *app) version() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.out.Version(versionText()) },
	})
}

const allowDownloadEnv = "SIMLOAD_ALLOW_PROVIDER_DOWNLOAD"

func (a *app) agent() *cobra.Command {
	var o agent.JoinOptions
	c := &cobra.Command{
		Use:   "agent --backend URL",
		Short: "Join a cluster, and send a share of its load",
		Long: "agent joins a workspace on NATS servers and sends its share of whatever is applied there. It stays\n" +
			"in the foreground and keeps nothing on disk. SIGTERM or Ctrl-C hands its load to the other agents,\n" +
			"or drains it if there are none; a second one stops it at once.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) (err error) {
			o.Backend = a.workspace.Override.Backend
			if !o.Backend.Shared() {
				return errors.New("name the NATS servers with -backend URL, or in SIMLOAD_BACKEND")
			}
			o.Backend.Workspace = cmp.Or(o.Backend.Workspace, state.DefaultWorkspace)
			if text := os.Getenv(allowDownloadEnv); text != "" && !c.Flags().Changed("allow-provider-download") {
				if o.AllowDownload, err = strconv.ParseBool(text); err != nil {
					return fmt.Errorf("%s is %q; set it to true or false", allowDownloadEnv, text)
				}
			}
			o.Listen = cmp.Or(o.Listen, os.Getenv("SIMLOAD_LISTEN"))
			o.ProviderDir = cmp.Or(o.ProviderDir, os.Getenv("SIMLOAD_PROVIDER_DIR"))
			gctune.Tune()
			ignoreSIGPIPE()
			signals, release := catchSignals()
			defer release()
			o.Version, o.Signals, o.Log = versionText(), signals, os.Stderr
			return agent.Join(c.Context(), o)
		},
	}
	c.Flags().StringVar(&o.Listen, "listen", "",
		"serve /healthz, /readyz and the HTTP API on this `host:port`, not a free loopback port (or SIMLOAD_LISTEN)")
	c.Flags().StringVar(&o.ProviderDir, "provider-dir", "",
		"look in this `folder` for outside providers with the plan's checksums (or SIMLOAD_PROVIDER_DIR)")
	c.Flags().BoolVar(&o.AllowDownload, "allow-provider-download", false,
		"run outside providers that an apply ships through the store (or "+allowDownloadEnv+")")
	return c
}

func keygen() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Print a new key to seal secrets with",
		Long: "Prints a new age key, and stores nothing. Give it to CI and to a cluster's agents in SIMLOAD_KEY, or in\n" +
			"a file that SIMLOAD_KEY_FILE names. On one machine you need none: a key is made when it is first needed.",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, err := keyring.Generate()
			if err == nil {
				_, err = fmt.Println(key)
			}
			return err
		},
	}
}

// serveAgent is the hidden command with which simload starts the embedded agent. It is not for users.
func serveAgent() *cobra.Command {
	return &cobra.Command{
		Use: workspace.AgentCommand + " FOLDER", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			gctune.Tune()
			signals, release := catchSignals()
			defer release()
			folder := datadir.Folder(args[0])
			log, err := agent.OpenLog(folder.LogPath())
			if err != nil {
				return err
			}
			if err := agent.Serve(c.Context(), versionText(), folder, signals, log); err != nil {
				fmt.Fprintln(log, "Error:", err) // standard error may be a log that was rotated away
				return exitError
			}
			return nil
		},
	}
}

// serveProvider is the hidden command with which simload starts a built-in provider. It is not for users.
func serveProvider() *cobra.Command {
	return &cobra.Command{
		Use: host.ServeCommand + " NAME", Hidden: true, Args: cobra.ExactArgs(1),
		// The working folder may be gone, and a provider does not need it.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE: func(_ *cobra.Command, args []string) error {
			serve := builtin.Providers[args[0]].Serve
			if serve == nil {
				return fmt.Errorf("there is no built-in provider named %q", args[0])
			}
			serve(versionText())
			return nil
		},
	}
}
