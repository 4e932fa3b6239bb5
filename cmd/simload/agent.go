package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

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
			o.Signals, o.Log = signals, os.Stderr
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
			if err := agent.Serve(c.Context(), folder, signals, log); err != nil {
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
