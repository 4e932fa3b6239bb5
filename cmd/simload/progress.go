package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/ops"
	"github.com/simload/simload/internal/value"
)

// plainEvery is how often progress is printed where it cannot be redrawn.
const plainEvery = 10 * time.Second

// progress shows runs on standard error: redrawn in place on a terminal, and
// otherwise as a plain line now and then.
type progress struct {
	ink     ink.Palette
	redraws bool
	drawn   int
	printed time.Time
	// warned holds the runs whose first error has been shown.
	warned map[string]bool
}

func (c *console) newProgress() *progress {
	return &progress{ink: c.ink(os.Stderr), redraws: canDraw(os.Stderr), printed: time.Now(), warned: map[string]bool{}}
}

func (p *progress) Progress(runs []ops.RunStatus, pools []*model.Pool) {
	var lines []string
	for _, r := range runs {
		if r.Ends && r.Live.Problem != "" && !p.warned[r.ID] {
			p.warned[r.ID] = true
			p.Notice(fmt.Sprintf("%s has its first errors: %s", r.Simulation, r.Live.Problem))
		}
		lines = append(lines, runLine(p.ink, r))
		for _, pool := range r.Pools {
			if !slices.Contains(pools, pool) {
				pools = append(pools, pool)
			}
		}
	}
	for _, pool := range pools {
		lines = append(lines, poolLine(p.ink, pool))
	}
	p.show(lines)
}

// show draws lines in place of the last ones, or prints them if it is time.
func (p *progress) show(lines []string) {
	if p.redraws {
		p.draw(lines)
	} else if len(lines) > 0 && time.Since(p.printed) >= plainEvery {
		p.printed = p.printed.Add(time.Since(p.printed).Truncate(plainEvery))
		fmt.Fprintln(os.Stderr, strings.Join(lines, "\n"))
	}
}

func (p *progress) Notice(sentence string) {
	p.draw(nil)
	fmt.Fprintln(os.Stderr, p.ink.Warn(ink.Safe(sentence)))
}

// draw replaces the lines that were drawn last.
func (p *progress) draw(lines []string) {
	var b strings.Builder
	if p.drawn > 0 {
		b.WriteString("\r" + ansi.CursorUp(p.drawn) + ansi.EraseScreenBelow)
	}
	for _, line := range lines {
		if columns := width(os.Stderr); columns > 0 {
			line = ansi.Truncate(line, columns-1, "…")
		}
		b.WriteString(line + "\n")
	}
	p.drawn = len(lines)
	fmt.Fprint(os.Stderr, b.String())
}

// runLine is a run at a glance.
func runLine(p ink.Palette, r ops.RunStatus) string {
	parts := []string{p.Bold(ink.Safe(r.Simulation)), string(r.Phase)}
	if r.Phase == model.Starting {
		return strings.Join(parts, "  ")
	}
	parts[1] += " " + value.FormatDuration(r.Elapsed.Round(time.Second))
	if level := r.Level(); !r.Phase.Ended() {
		parts = append(parts,
			fmt.Sprintf("%s/%s clients", ink.Count(int64(level.Active)), ink.Count(int64(level.Desired))),
			ink.Count(r.Live.PerSecond)+"/s", "p99 "+ink.Millis(r.Live.P99Millis))
	}
	failed := ink.Count(r.Live.Failed) + " failed"
	if r.Live.Failed > 0 {
		failed = p.Bad(failed)
	}
	return strings.Join(append(parts, ink.Count(r.Live.Count)+" sent", failed), "  ")
}

// poolLine is a pool at a glance, with a bar while some of it is being restored.
func poolLine(p ink.Palette, pool *model.Pool) string {
	const barWidth = 10
	n, parts := pool.Counts, []string{p.Bold(ink.Safe(model.PoolAddress(pool.Name)))}
	if done, left := n.Free+n.Leased+n.Quarantined+n.Spent, n.Dirty+n.Restoring; pool.Busy && left > 0 {
		full := barWidth * done / (done + left)
		parts = append(parts, strings.Repeat("█", full)+p.Faint(strings.Repeat("░", barWidth-full)))
	}
	parts = append(parts, ink.Count(int64(n.Free))+" free")
	for _, state := range []struct {
		count int
		name  string
	}{{n.Leased, "leased"}, {n.Dirty, "dirty"}, {n.Restoring, "restoring"}, {n.Quarantined, "quarantined"}, {n.Spent, "spent"}} {
		if state.count > 0 {
			parts = append(parts, ink.Count(int64(state.count))+" "+state.name)
		}
	}
	if pool.Problem != "" {
		parts = append(parts, p.Warn(ink.Safe(pool.Problem)))
	}
	return strings.Join(parts, "  ")
}
