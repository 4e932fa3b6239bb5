package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/server/api"
)

func (a *app) lease() *cobra.Command {
	return commandGroup("lease", "Borrow a pool's items for another tool", a.acquire(), a.renew(), a.release())
}

func (a *app) acquire() *cobra.Command {
	var d api.AcquireRequest
	var asJSON, asApplied bool
	c := &cobra.Command{
		Use:   "acquire POOL",
		Short: "Lease healthy items: all that are asked for, or none",
		Long:  "Prints a line for each lease: its id, when it expires, and the item, sensitive columns included.",
		Args: func(c *cobra.Command, args []string) error {
			if len(args) > 1 && c.Flags().Changed("wait") {
				return errors.New("name one pool; a limit for the wait is written as -wait=30s")
			}
			return cobra.ExactArgs(1)(c, args)
		},
		RunE: func(c *cobra.Command, args []string) error {
			d.Pool = poolName(args[0])
			refuses := func(drift poolctl.Drift) bool { return drift.Requests && !asApplied }
			if err := a.checkDrift(c, d.Pool, refuses); err != nil {
				return err
			}
			d.OnWait = func(reason error) { fmt.Fprintln(os.Stderr, "Waiting:", termfmt.Safe(reason.Error())) }
			leases, err := poolctl.Acquire(c.Context(), a.workspace, d)
			if err != nil {
				return err
			}
			return printLeases(leases, asJSON)
		},
	}
	addLeaseDurationFlag(c, &d.Duration)
	c.Flags().IntVar(&d.Count, "count", 1, "lease this `number` of items")
	c.Flags().Func("wait", "wait for items; -wait=30s gives up after that `time`", func(text string) (err error) {
		if d.Wait = math.MaxInt64; text != "forever" {
			d.Wait, err = value.ParseDuration(text)
		}
		return err
	})
	c.Flags().Lookup("wait").NoOptDefVal = "forever"
	addAsAppliedFlag(c, &asApplied)
	addJSONFlag(c, &asJSON)
	return c
}

func (a *app) renew() *cobra.Command {
	var term time.Duration
	var asJSON bool
	c := &cobra.Command{
		Use:   "renew ID",
		Short: "Keep a lease that has not expired",
		Args:  cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			leases, err := poolctl.Renew(c.Context(), a.workspace, args[0], term)
			if err != nil {
				return err
			}
			return printLeases(leases, asJSON)
		},
	}
	addLeaseDurationFlag(c, &term)
	addJSONFlag(c, &asJSON)
	return c
}

func (a *app) release() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "release ID...",
		Short: "Give leases back, to be checked and used again",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, ids []string) error {
			printNotice(poolctl.StaleChecksNotice(c.Context(), a.workspace))
			released, err := poolctl.Release(c.Context(), a.workspace, ids)
			if asJSON && len(released.IDs) > 0 {
				return errors.Join(err, printJSON(released))
			}
			for _, id := range released.IDs {
				fmt.Printf("Released %s.\n", termfmt.Safe(id))
			}
			return err
		},
	}
	addJSONFlag(c, &asJSON)
	return c
}

func addLeaseDurationFlag(c *cobra.Command, term *time.Duration) {
	c.Flags().Func("for", "expire after this `time`, such as 10m (default: the pool's lease)", func(text string) error {
		return (*api.LeaseDuration)(term).UnmarshalText([]byte(text))
	})
}

// poolName takes a pool's name or its address.
func poolName(arg string) string { return strings.TrimPrefix(arg, "pool.") }

func printLeases(leases api.LeasesResponse, asJSON bool) error {
	if asJSON {
		return printJSON(leases)
	}
	for _, l := range leases.Leases {
		if _, err := fmt.Println(l.ID, l.Expires.Format(time.RFC3339), termfmt.Safe(string(l.Item))); err != nil {
			return err
		}
	}
	return nil
}
