package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// Pools prints the result of `simload pool status`.
func (out *Printer) Pools(pools api.PoolsResponse) error {
	if out.JSON {
		return printJSON(pools)
	}
	return printLines(poolsText(out.palette(), pools))
}

// Restored prints a pool after `simload pool restore`.
func (out *Printer) Restored(r api.RestoreResponse, name string) error {
	if out.JSON {
		return printJSON(r)
	}
	return printLines(poolText(out.palette(), r.PoolsResponse.Pools[name]))
}

// Leases prints leases that were acquired or renewed.
func (out *Printer) Leases(leases api.LeasesResponse) error {
	if out.JSON {
		return printJSON(leases)
	}
	for _, l := range leases.Leases {
		if _, err := fmt.Println(l.ID, l.Expires.Format(time.RFC3339), termfmt.Safe(string(l.Item))); err != nil {
			return err
		}
	}
	return nil
}

// Released prints the IDs of the leases that were released.
func (out *Printer) Released(released api.ReleaseResponse) error {
	if out.JSON && len(released.IDs) > 0 {
		return printJSON(released)
	}
	for _, id := range released.IDs {
		fmt.Printf("Released %s.\n", termfmt.Safe(id))
	}
	return nil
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

func poolText(p termfmt.Palette, info api.Pool) []string {
	lines := []string{poolLine(p, info.Record)}
	add := func(format string, args ...any) { lines = append(lines, "  "+fmt.Sprintf(format, args...)) }
	if info.Closed {
		add("closed: nothing is leased until it is applied again")
	}
	if info.Error != "" {
		add("%s %s", p.Bad("error:"), termfmt.Safe(info.Error))
	}
	if info.Damaged {
		add("%s changes to its ledger were lost, so no item is assumed to be unused", p.Warn("damaged:"))
	}
	if info.Unknown > 0 {
		add("possibly spent: %s; `simload pool unspend` frees those that you know to be unused", count(info.Unknown))
	}
	if info.Outside > 0 {
		add("leased to other tools: %s", count(info.Outside))
	}
	if info.Requests > 0 {
		add("items restored: %s; requests of checks and fixes: %s", termfmt.Count(info.Restored),
			termfmt.Count(info.Requests))
	}
	for _, check := range slices.Sorted(maps.Keys(info.Fixes)) {
		add("fixes by check.%s: %s", termfmt.Safe(check), termfmt.Count(info.Fixes[check]))
	}
	for _, q := range info.Quarantine {
		add("%s %s: %s", p.Bad("quarantined"), termfmt.Safe(q.Key), termfmt.Safe(q.Reason))
	}
	return lines
}

// poolLine describes a pool on one line, with a progress bar while items are being restored.
func poolLine(p termfmt.Palette, record *state.PoolStatus) string {
	return strings.Join(poolParts(p, record), gutter)
}

func poolParts(p termfmt.Palette, record *state.PoolStatus) []string {
	const barWidth = 10
	n, parts := record.Counts, []string{p.Bold(termfmt.Safe(state.PoolAddress(record.Name)))}
	if done, left := n.Free+n.Leased+n.Quarantined+n.Spent, n.Dirty+n.Restoring; record.Busy && left > 0 {
		full := barWidth * done / (done + left)
		parts = append(parts, strings.Repeat("█", full)+p.Faint(strings.Repeat("░", barWidth-full)))
	}
	parts = append(parts, count(n.Free)+" free")
	labels := []string{"leased", "dirty", "restoring", "quarantined", "spent"}
	for i, items := range []int{n.Leased, n.Dirty, n.Restoring, n.Quarantined, n.Spent} {
		if items > 0 {
			parts = append(parts, count(items)+" "+labels[i])
		}
	}
	if record.Problem != "" {
		parts = append(parts, p.Warn(termfmt.Safe(record.Problem)))
	}
	return parts
}
