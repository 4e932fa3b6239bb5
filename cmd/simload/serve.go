package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/plugin/host"
)

// The commands here are how simload starts itself again as a child. They are
// hidden, and no part of the contract with users.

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

func serveProvider() *cobra.Command {
	return &cobra.Command{
		Use: host.ServeCommand + " NAME", Hidden: true, Args: cobra.ExactArgs(1),
		// The working folder may be gone, and a provider does not need it.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE: func(_ *cobra.Command, args []string) error {
			serve := config.Served(args[0])
			if serve == nil {
				return fmt.Errorf("there is no built-in provider named %q", args[0])
			}
			serve(versionText())
			return nil
		},
	}
}
