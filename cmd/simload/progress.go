package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

// plainInterval is how often progress is printed where it cannot be redrawn.
const plainInterval = 10 * time.Second

// maxWidth is the most columns that a panel uses.
const maxWidth = 80

// progress shows runs on standard error: redrawn in place on a terminal, and
// otherwise as a plain line now and then.
type progress struct {
	palette termfmt.Palette
	redraws bool
	// drawn holds the width of each line on the screen.
	drawn   []int
	printed time.Time
	// warned holds the runs whose first error has been shown.
	warned map[string]bool
}

func (c *console) newProgress() *progress {
	return &progress{palette: c.palette(os.Stderr), redraws: canDraw(os.Stderr), printed: time.Now(), warned: map[string]bool{}}
}

func (p *progress) Progress(runs []status.Run, pools []*state.PoolStatus) {
	var lines []string
	for _, r := range runs {
		if r.Ends && r.Live.Problem != "" && !p.warned[r.ID] {
			p.warned[r.ID] = true
			p.Notice(fmt.Sprintf("%s has its first errors: %s", r.Simulation, r.Live.Problem))
		}
		lines = append(lines, runSummaryLine(p.palette, r))
		for _, pool := range r.Pools {
			if !slices.Contains(pools, pool) {
				pools = append(pools, pool)
			}
		}
	}
	if p.redraws {
		columns, rows := screen()
		p.draw(panels(p.palette, runs, pools, columns, rows))
		return
	}
	for _, pool := range pools {
		lines = append(lines, poolLine(p.palette, pool))
	}
	p.show(lines)
}

// show draws lines in place of the last ones, or prints them if it is time.
func (p *progress) show(lines []string) {
	if p.redraws {
		p.draw(lines)
	} else if len(lines) > 0 && time.Since(p.printed) >= plainInterval {
		p.printed = p.printed.Add(time.Since(p.printed).Truncate(plainInterval))
		fmt.Fprintln(os.Stderr, strings.Join(lines, "\n"))
	}
}

func (p *progress) Notice(sentence string) {
	p.draw(nil)
	lines := []string{termfmt.Safe(sentence)}
	if p.redraws {
		columns, _ := screen()
		lines = wrapNotice(lines[0], min(columns, maxWidth))
	}
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, p.palette.Warn(line))
	}
}

// Dashboard prints the link's token only on a terminal. Anything else may be a CI job's log.
func (p *progress) Dashboard(link string) {
	if isTerminal(os.Stderr) {
		p.Notice("Dashboard: " + link)
	} else {
		p.Notice("Dashboard: " + withoutToken(link) + "  `simload status` prints the whole link.")
	}
}

func withoutToken(link string) string {
	const before = "?token="
	if address, _, found := strings.Cut(link, before); found {
		return address + before + redact.Masked
	}
	return link
}

// wrapNotice leaves one with a link to the terminal, whose own wrapping keeps it whole for a click.
func wrapNotice(sentence string, columns int) []string {
	if strings.Contains(sentence, "://") {
		return []string{sentence}
	}
	return termfmt.Wrap(sentence, columns)
}

// draw replaces the lines that were drawn last.
func (p *progress) draw(lines []string) {
	columns, rows := screen()
	fmt.Fprint(os.Stderr, p.frame(lines, columns, rows))
}

// screen is the size of the terminal, or the usual one if it does not say.
func screen() (columns, rows int) {
	columns, rows, _ = term.GetSize(int(os.Stderr.Fd()))
	if columns < 1 || rows < 1 {
		return maxWidth, 24
	}
	return columns, rows
}

// frame goes back over the last one, which a terminal that has narrowed since has wrapped.
// It stays within the screen, as what has scrolled off cannot be redrawn.
func (p *progress) frame(lines []string, columns, rows int) string {
	var b strings.Builder
	up := 0
	for _, width := range p.drawn {
		up += max((width+columns-1)/columns, 1)
	}
	if up > 0 {
		// Erasing down from the top left corner would push the old frame into tmux's history.
		b.WriteString("\r" + ansi.CursorUp(up) + ansi.EraseEntireLine + "\n" + ansi.EraseScreenBelow + ansi.CursorUp(1))
	}
	if room := max(rows-1, 1); len(lines) > room {
		lines = append(lines[:room-1:room-1], fmt.Sprintf("and %d more", len(lines)-room+1))
	}
	p.drawn = p.drawn[:0]
	for _, line := range lines {
		line = ansi.Truncate(line, columns-1, "…")
		b.WriteString(line + "\n")
		p.drawn = append(p.drawn, termfmt.Width(line))
	}
	return b.String()
}

// panels gives each run its panel if there are rows enough, and else a line.
func panels(palette termfmt.Palette, runs []status.Run, pools []*state.PoolStatus, columns, rows int) []string {
	p := panel{palette: palette, columns: min(columns, maxWidth) - 1}
	var full, brief []string
	for _, r := range runs {
		full, brief = append(full, p.run(r)...), append(brief, p.brief(r))
	}
	for _, pool := range pools {
		full, brief = append(full, p.pool(pool)...), append(brief, poolLine(palette, pool))
	}
	if len(full) < rows {
		return full
	}
	return brief
}

// poolLine is a pool at a glance, with a bar while some of it is being restored.
func poolLine(p termfmt.Palette, pool *state.PoolStatus) string {
	return strings.Join(poolParts(p, pool), gutter)
}

func poolParts(p termfmt.Palette, pool *state.PoolStatus) []string {
	const barWidth = 10
	n, parts := pool.Counts, []string{p.Bold(termfmt.Safe(state.PoolAddress(pool.Name)))}
	if done, left := n.Free+n.Leased+n.Quarantined+n.Spent, n.Dirty+n.Restoring; pool.Busy && left > 0 {
		full := barWidth * done / (done + left)
		parts = append(parts, strings.Repeat("█", full)+p.Faint(strings.Repeat("░", barWidth-full)))
	}
	parts = append(parts, termfmt.Count(int64(n.Free))+" free")
	for _, state := range []struct {
		count int
		name  string
	}{{n.Leased, "leased"}, {n.Dirty, "dirty"}, {n.Restoring, "restoring"}, {n.Quarantined, "quarantined"}, {n.Spent, "spent"}} {
		if state.count > 0 {
			parts = append(parts, termfmt.Count(int64(state.count))+" "+state.name)
		}
	}
	if pool.Problem != "" {
		parts = append(parts, p.Warn(termfmt.Safe(pool.Problem)))
	}
	return parts
}
