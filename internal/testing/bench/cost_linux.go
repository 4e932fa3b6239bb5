package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
)

// contender is one tool doing one work, with its results.
type contender struct {
	tool    tool
	program string
	work    work
	// micros is the CPU time for a request, and startUpMillis that before the first request.
	micros, perSecond, startUpMillis series
}

type contenders []*contender

func (cs contenders) find(toolName, workName string) *contender {
	i := slices.IndexFunc(cs, func(c *contender) bool { return c.tool.name == toolName && c.work.name == workName })
	if i < 0 {
		return nil
	}
	return cs[i]
}

// cost compares the CPU time for a request across tools. A contender that fails is left out of the results.
func (b *bench) cost() error {
	all, err := b.contenders()
	if err != nil {
		return err
	}
	for round := range b.rounds {
		for _, c := range alternate(round, all) {
			if round%2 == 1 && !c.tool.everyRound {
				continue
			}
			failure := b.measureRound(c, round)
			if b.ctx.Err() != nil {
				return b.ctx.Err()
			}
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("%s, %s: %w", c.work.title, c.tool.name, failure))
				all = slices.DeleteFunc(all, func(other *contender) bool { return other == c })
			}
		}
	}
	for _, c := range all {
		if c.tool.name == simloadName {
			b.compare(c, all)
		}
	}
	return errors.Join(err, printCosts(os.Stdout, all))
}

// contenders lists the chosen works for the chosen tools. Those that run in every round come first, so that the two
// sides of a limit are measured close together.
func (b *bench) contenders() (contenders, error) {
	var judged, others contenders
	programs, err := b.findTools()
	for _, w := range works {
		for _, t := range tools {
			if programs[t.name] == "" || !b.isChosen(t, w) {
				continue
			}
			c := &contender{t, programs[t.name], w, series{}, series{}, series{}}
			if t.everyRound {
				judged = append(judged, c)
			} else {
				others = append(others, c)
			}
		}
	}
	if err == nil && len(judged)+len(others) == 0 {
		err = errors.New("none of these tools can do any of these works")
	}
	return append(judged, others...), err
}

// findTools returns the program of each chosen tool. Only a tool that no limit depends on may be missing.
func (b *bench) findTools() (map[string]string, error) {
	programs := map[string]string{}
	for _, t := range b.tools {
		if t.name == baseName && b.base == "" {
			continue
		}
		program, err := b.find(t)
		if err != nil && t.everyRound {
			return nil, err
		}
		if err != nil {
			fmt.Println("Skipped:", err)
		}
		programs[t.name] = program
	}
	return programs, nil
}

// isChosen reports whether a tool is to do a work. wrk also does those that a chosen work is compared with.
func (b *bench) isChosen(t tool, w work) bool {
	if t.works != nil && !slices.Contains(t.works, w.name) {
		return false
	}
	return slices.ContainsFunc(b.works, func(chosen work) bool {
		return chosen.name == w.name || t.name == wrkName && chosen.wrkWork == w.name
	})
}

func (b *bench) measureRound(c *contender, round int) error {
	run, err := c.tool.prepare(b, c.program, c.work)
	if err != nil {
		return err
	}
	target, _ := c.work.target(b.targets)
	result, err := b.measureSteadyState(target, run.command)
	if err == nil {
		err = checkServed(c.work, result.total)
	}
	if err == nil && run.verify != nil {
		err = run.verify(result.total)
	}
	c.micros[round], c.perSecond[round], c.startUpMillis[round] = result.micros, result.perSecond, millis(result.startUp)
	return err
}

// checkServed returns an error if the server's count shows that a tool did something other than the work.
func checkServed(w work, served count) error {
	if served.Unexpected > 0 {
		return fmt.Errorf("%d requests had the wrong protocol or got an error", served.Unexpected)
	}
	if w.reconnects && served.Connections < served.Requests {
		return fmt.Errorf("%d requests came on only %d connections", served.Requests, served.Connections)
	}
	return nil
}

// compare records simload's cost over wrk's, and the costs of the other tools over simload's.
func (b *bench) compare(simload *contender, all contenders) {
	w := simload.work
	if wrk := all.find(wrkName, w.wrkWork); wrk != nil {
		q := divide(simload.micros, wrk.micros)
		what := q.describe(fmt.Sprintf("%s, simload over wrk's %s", w.title, wrk.work.title), "µs")
		if w.limit > 0 {
			b.atMost(what, "%.2f ×", q.value(), w.limit)
		} else {
			b.record(what, "%.2f ×", q.value())
		}
	}
	for _, other := range all {
		if other.work.name == w.name && other != simload && other.tool.name != wrkName {
			q := divide(other.micros, simload.micros)
			b.record(q.describe(fmt.Sprintf("%s, %s over simload", w.title, other.tool.name), "µs"), "%.2f ×", q.value())
		}
	}
}

func printCosts(out io.Writer, all contenders) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "Work\tTool\tRounds\tCPU, µs each\t× wrk\tA second of a core\tA second, served\tStart-up CPU, ms")
	for _, w := range works {
		for _, t := range tools {
			c := all.find(t.name, w.name)
			if c == nil {
				continue
			}
			multiple := ""
			if wrk := all.find(wrkName, w.wrkWork); wrk != nil {
				multiple = fmt.Sprintf("%.2f", divide(c.micros, wrk.micros).value())
			}
			fmt.Fprintf(table, "%s\t%s\t%d\t%.2f\t%s\t%.0f\t%.0f\t%.0f\n", w.title, t.name, len(c.micros), c.micros.median(),
				multiple, 1e6/c.micros.median(), c.perSecond.median(), c.startUpMillis.median())
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}
