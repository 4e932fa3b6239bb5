package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/gctune"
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
			if o.Backend, err = a.backend(); err != nil {
				return err
			}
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
	c.Flags().StringVar(&o.Listen, "listen", "", "serve /healthz, /readyz and the HTTP API on this `host:port`, not a free loopback port (or SIMLOAD_LISTEN)")
	c.Flags().StringVar(&o.ProviderDir, "provider-dir", "", "look in this `folder` for outside providers with the plan's checksums (or SIMLOAD_PROVIDER_DIR)")
	c.Flags().BoolVar(&o.AllowDownload, "allow-provider-download", false, "run outside providers that an apply ships through the store (or "+allowDownloadEnv+")")
	return a.withBackendFlags(c)
}
