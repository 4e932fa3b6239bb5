package main

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/server/api"
)

func (a *app) poolStatus() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "status [POOL]",
		Short: "Show items by state, what was fixed, and what is quarantined",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, names []string) error {
			if len(names) > 0 {
				names[0] = poolName(names[0])
			}
			pools, err := poolctl.Status(c.Context(), a.workspace, names...)
			if err != nil {
				return err
			}
			return a.out.Pools(pools)
		},
	})
}

func (a *app) poolRestore() *cobra.Command {
	var o poolctl.RestoreOptions
	var asApplied bool
	c := &cobra.Command{
		Use:   "restore POOL [KEY...]",
		Short: "Check and fix items again",
		Long: "Checks the dirty items again, with the quarantined ones or those whose keys are given, and stays\n" +
			"until that is done. Ctrl-C leaves it going. Write -- before a key that begins with a dash.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			progress := a.out.NewProgress()
			o.Pool, o.Keys = poolName(args[0]), args[1:]
			if err := a.checkDrift(c, o.Pool, asApplied, true /* strict */); err != nil {
				return err
			}
			o.Progress = progress.Pool
			r, err := poolctl.Restore(c.Context(), a.workspace, o)
			progress.Clear()
			if err != nil {
				return err
			}
			if err := a.out.Restored(r.RestoreResponse, o.Pool); err != nil {
				return err
			}
			if r.InUse {
				progress.Notice(
					"A run is using the pool, so restoring goes on beside it; `simload pool status` shows how far it is.")
				return nil
			}
			return checkRestored(r.PoolsResponse, o.Pool)
		},
	}
	c.Flags().BoolVar(&o.All, "all", false, "check the free items too")
	addAsAppliedFlag(c, &asApplied)
	return a.withJSONFlag(c)
}

func (a *app) poolUnspend() *cobra.Command {
	var all, asApplied bool
	c := &cobra.Command{
		Use:   "unspend POOL [KEY...]",
		Short: "Free items that count as spent only because the ledger was damaged",
		Long: "Says that these items were never used, so that they are checked and handed out again.\n" +
			"An item that is known to be spent stays so. Write -- before a key that begins with a dash.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			name := poolName(args[0])
			if err := a.checkDrift(c, name, asApplied, false /* strict */); err != nil {
				return err
			}
			count, err := poolctl.Unspend(c.Context(), a.workspace, name, args[1:], all)
			if err == nil {
				fmt.Printf("Items of pool.%s that no longer count as spent: %s.\n", termfmt.Safe(name), termfmt.Count(int64(count)))
			}
			return err
		},
	}
	c.Flags().BoolVar(&all, "all", false, "free every item whose state is not known")
	addAsAppliedFlag(c, &asApplied)
	return c
}

// checkRestored fails if restoring ended with items still dirty.
func checkRestored(pools api.PoolsResponse, name string) error {
	p := pools.Pools[name]
	stillDirty := termfmt.Count(int64(p.Dirty + p.Restoring))
	switch {
	case p.Dirty+p.Restoring == 0:
		return nil
	case pools.Halted:
		return fmt.Errorf("restoring was halted, with %s still dirty", stillDirty)
	case p.Problem != "":
		return fmt.Errorf("restoring was given up, with %s still dirty: %s; run this again once that is fixed",
			stillDirty, p.Problem)
	}
	return fmt.Errorf("restoring was given up, with %s still dirty; run this again once the target answers", stillDirty)
}

func (a *app) acquire() *cobra.Command {
	var request api.AcquireRequest
	var asApplied bool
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
			request.Pool = poolName(args[0])
			if err := a.checkDrift(c, request.Pool, asApplied, false /* strict */); err != nil {
				return err
			}
			request.OnWait = func(reason error) { a.out.Note("Waiting: " + reason.Error()) }
			leases, err := poolctl.Acquire(c.Context(), a.workspace, request)
			if err != nil {
				return err
			}
			return a.out.Leases(leases)
		},
	}
	addLeaseDurationFlag(c, &request.Duration)
	c.Flags().IntVar(&request.Count, "count", 1, "lease this `number` of items")
	c.Flags().Func("wait", "wait for items; -wait=30s gives up after that `time`", func(text string) (err error) {
		request.Wait = math.MaxInt64
		if text != "forever" {
			request.Wait, err = value.ParseDuration(text)
		}
		return err
	})
	c.Flags().Lookup("wait").NoOptDefVal = "forever"
	addAsAppliedFlag(c, &asApplied)
	return a.withJSONFlag(c)
}

func (a *app) renew() *cobra.Command {
	var duration time.Duration
	c := &cobra.Command{
		Use:   "renew ID",
		Short: "Keep a lease that has not expired",
		Args:  cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			leases, err := poolctl.Renew(c.Context(), a.workspace, args[0], duration)
			if err != nil {
				return err
			}
			return a.out.Leases(leases)
		},
	}
	addLeaseDurationFlag(c, &duration)
	return a.withJSONFlag(c)
}

func (a *app) release() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "release ID...",
		Short: "Give leases back, to be checked and used again",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, ids []string) error {
			a.out.Note(poolctl.StaleChecksNotice(c.Context(), a.workspace))
			released, err := poolctl.Release(c.Context(), a.workspace, ids)
			return errors.Join(err, a.out.Released(released))
		},
	})
}

func addLeaseDurationFlag(c *cobra.Command, duration *time.Duration) {
	c.Flags().Func("for", "expire after this `time`, such as 10m (default: the pool's lease)", func(text string) error {
		return (*api.LeaseDuration)(duration).UnmarshalText([]byte(text))
	})
}

func addAsAppliedFlag(c *cobra.Command, asApplied *bool) {
	c.Flags().BoolVar(asApplied, "as-applied", false, "use the pool as it was applied, although the files differ")
}

// poolName accepts a pool's name or its address.
func poolName(arg string) string { return strings.TrimPrefix(arg, "pool.") }

// checkDrift prints how the files differ from the pool as it was applied. Unless asApplied is set, it fails instead if
// the pool's checks would send different requests or, with strict, if anything differs.
func (a *app) checkDrift(c *cobra.Command, name string, asApplied, strict bool) error {
	drift, err := poolctl.FindDrift(c.Context(), a.workspace, name)
	if err != nil {
		return err
	}
	if driftErr := drift.Err(); driftErr != nil && !asApplied && (strict || drift.ChangesRequests) {
		return driftErr
	}
	a.out.Note(drift.Notice())
	return nil
}
