package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

func (a *app) pool() *cobra.Command {
	return commandGroup("pool", "Show and restore pools", a.poolStatus(), a.poolRestore(), a.poolUnspend())
}

func (a *app) poolStatus() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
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
			if asJSON {
				return printJSON(pools)
			}
			fmt.Println(strings.Join(poolsText(a.palette(os.Stdout), pools), "\n"))
			return nil
		},
	}
	addJSONFlag(c, &asJSON)
	return c
}

func (a *app) poolRestore() *cobra.Command {
	var o poolctl.RestoreOptions
	var asJSON, asApplied bool
	c := &cobra.Command{
		Use:   "restore POOL [KEY...]",
		Short: "Check and fix items again",
		Long: "Checks the dirty items again, with the quarantined ones or those whose keys are given, and stays\n" +
			"until that is done. Ctrl-C leaves it going. Write -- before a key that begins with a dash.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			progress := a.newProgress()
			o.Pool, o.Keys = poolName(args[0]), args[1:]
			if err := a.checkDrift(c, o.Pool, func(poolctl.Drift) bool { return !asApplied }); err != nil {
				return err
			}
			o.Progress = func(record *state.PoolStatus) { progress.show([]string{poolLine(progress.palette, record)}) }
			r, err := poolctl.Restore(c.Context(), a.workspace, o)
			if progress.show(nil); err != nil {
				return err
			}
			if !asJSON {
				fmt.Println(strings.Join(poolText(a.palette(os.Stdout), r.PoolsResponse.Pools[o.Pool]), "\n"))
			} else if err := printJSON(r.RestoreResponse); err != nil {
				return err
			}
			if r.InUse {
				progress.Notice("A run is using the pool, so restoring goes on beside it; `simload pool status` shows how far it is.")
				return nil
			}
			return leftDirty(r.PoolsResponse, o.Pool)
		},
	}
	c.Flags().BoolVar(&o.All, "all", false, "check the free items too")
	addAsAppliedFlag(c, &asApplied)
	addJSONFlag(c, &asJSON)
	return c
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
			if err := a.checkDrift(c, name, func(drift poolctl.Drift) bool { return drift.Requests && !asApplied }); err != nil {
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

func leftDirty(pools api.PoolsResponse, name string) error {
	p := pools.Pools[name]
	left := termfmt.Count(int64(p.Dirty + p.Restoring))
	switch {
	case p.Dirty+p.Restoring == 0:
		return nil
	case pools.Halted:
		return fmt.Errorf("restoring was halted, with %s still dirty", left)
	case p.Problem != "":
		return fmt.Errorf("restoring was given up, with %s still dirty: %s; run this again once that is mended", left, p.Problem)
	}
	return fmt.Errorf("restoring was given up, with %s still dirty; run this again once the target answers", left)
}

func poolsText(p termfmt.Palette, pools api.PoolsResponse) (lines []string) {
	if len(pools.Pools) == 0 {
		return []string{"No pool has been applied."}
	}
	if pools.Halted {
		lines = append(lines, p.Warn("Halted.")+" Nothing is leased or restored until the next apply.", "")
	}
	for _, name := range slices.Sorted(maps.Keys(pools.Pools)) {
		lines = append(append(lines, poolText(p, pools.Pools[name])...), "")
	}
	if pools.API == nil {
		return append(lines, "No agent is running, so there is no HTTP API.")
	}
	token := "the agent's SIMLOAD_TOKEN"
	if file := pools.API.TokenFile; file != nil {
		token = termfmt.Safe(*file)
	}
	return append(lines, fmt.Sprintf("HTTP API: %s/v1/pools", pools.API.URL), "Token:    in "+token)
}

func poolText(p termfmt.Palette, pool api.Pool) []string {
	lines := []string{poolLine(p, pool.Record)}
	add := func(format string, args ...any) { lines = append(lines, "  "+fmt.Sprintf(format, args...)) }
	if pool.Closed {
		add("closed: nothing is leased until it is applied again")
	}
	if pool.Error != "" {
		add("%s %s", p.Bad("error:"), termfmt.Safe(pool.Error))
	}
	if pool.Damaged {
		add("%s changes to its ledger were lost, so no item was taken to be fresh", p.Warn("damaged:"))
	}
	if pool.Unknown > 0 {
		add("possibly spent: %s; `simload pool unspend` frees those that you know to be unused", termfmt.Count(int64(pool.Unknown)))
	}
	if pool.Outside > 0 {
		add("leased to other tools: %s", termfmt.Count(int64(pool.Outside)))
	}
	if pool.Requests > 0 {
		add("items restored: %s; requests of checks and fixes: %s", termfmt.Count(pool.Restored), termfmt.Count(pool.Requests))
	}
	for _, check := range slices.Sorted(maps.Keys(pool.Fixes)) {
		add("fixes by check.%s: %s", termfmt.Safe(check), termfmt.Count(pool.Fixes[check]))
	}
	for _, q := range pool.Quarantine {
		add("%s %s: %s", p.Bad("quarantined"), termfmt.Safe(q.Key), termfmt.Safe(q.Reason))
	}
	return lines
}
