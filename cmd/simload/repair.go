package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/workspace"
)

func (a *app) repair() *cobra.Command {
	return &cobra.Command{
		Use:   "repair",
		Short: "Check the store for damage, and say what was lost",
		Long: "Reads all of the store, copies what is damaged into the data folder, and keeps all that can be read.\n" +
			"It sends nothing, and needs no valid files.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			repaired, err := a.workspace.Repair(c.Context())
			if err == nil {
				fmt.Println(strings.Join(repairText(a.palette(os.Stdout), repaired), "\n"))
			}
			return err
		},
	}
}

func repairText(p termfmt.Palette, r workspace.RepairResult) (lines []string) {
	section := func(title string, items []string) {
		if len(items) == 0 {
			return
		}
		lines = append(lines, p.Bold(title))
		for _, item := range items {
			lines = append(lines, "  "+termfmt.Safe(item))
		}
		lines = append(lines, "")
	}
	section("Damaged", r.Problems)
	section("Lost", r.Losses)
	section("Copies of what was damaged, which you may delete", r.Copies)
	switch {
	case len(r.Problems) == 0:
		lines = append(lines, "No damage was found.")
	case len(r.Losses) == 0:
		lines = append(lines, "The store is repaired. No pool, result or total was affected.")
	default:
		lines = append(lines, "The store is repaired. All that could be read was kept.")
	}
	if r.FilesUnread {
		lines = append(lines, "An agent is using the store, so its files and ledgers were not checked. "+
			"Repair again after `simload destroy`.")
	}
	return lines
}

// warnOfDamage is the last word of every command that used a damaged store, unless its error said the same.
func (a *app) warnOfDamage(failure error) {
	if _, said := errors.AsType[*workspace.DamageError](failure); said || a.workspace == nil {
		return
	}
	damage := a.workspace.Damage()
	if damage == nil {
		return
	}
	fmt.Fprint(os.Stderr, a.palette(os.Stderr).Warn("Warning:"), " ")
	for line := range strings.SplitSeq(damage.Error(), "\n") {
		fmt.Fprintln(os.Stderr, termfmt.Safe(line))
	}
}
