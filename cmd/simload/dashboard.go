package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/command/dashboard"
)

func (a *app) dashboard() *cobra.Command {
	var address string
	c := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the dashboard, with or without load running",
		Long: "Prints the dashboard's link, and serves it until Ctrl-C. It shows past runs, follows a later apply,\n" +
			"and can halt. It starts no load, and needs no valid files.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			ignoreSIGPIPE()
			ctx, release := signal.NotifyContext(c.Context(), os.Interrupt, syscall.SIGTERM)
			defer release()
			hint := "It is served until you press Ctrl-C, which leaves any load as it is."
			return dashboard.Run(ctx, a.workspace, cmp.Or(address, os.Getenv("SIMLOAD_LISTEN")), func(link string) {
				fmt.Println("Dashboard: " + link)
				fmt.Fprintln(os.Stderr, hint)
				hint = "This link replaces the one before."
			})
		},
	}
	c.Flags().StringVar(&address, "listen", "",
		"serve on this `host:port`, not the workspace's loopback port (or SIMLOAD_LISTEN)")
	return c
}

// servePage is the hidden command to which the embedded agent hands an open page. It is not for users.
func (a *app) servePage() *cobra.Command {
	return &cobra.Command{
		Use: agent.PageCommand + " ADDRESS", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			var handover agent.PageHandover
			if err := json.NewDecoder(os.Stdin).Decode(&handover); err != nil {
				return err
			}
			ctx, release := signal.NotifyContext(c.Context(), os.Interrupt, syscall.SIGTERM)
			defer release()
			return dashboard.Stay(ctx, a.workspace, args[0], handover)
		},
	}
}
