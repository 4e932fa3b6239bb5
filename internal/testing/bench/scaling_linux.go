package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// noopWorkspace creates a workspace whose sessions run the given number of actions of the no-op provider.
func (b *bench) noopWorkspace(actions int, simulation, population string, cores ...int) *workspace {
	var blocks, names strings.Builder
	for i := range actions {
		fmt.Fprintf(&blocks, "action \"noop_call\" \"a%d\" {}\n", i)
		fmt.Fprintf(&names, "action.a%d, ", i)
	}
	w := b.newWorkspace(fmt.Sprintf(`
		simload {
			required_providers {
				noop = { path = %q }
			}
		}
		%s
		behavior "b" {
			step "s" { do = [%s] }
		}`, filepath.Join(b.bin, "simload-provider-noop"), &blocks, &names)+simulationConfig(simulation, population),
		cores...)
	_, w.err = w.run("init")
	return w
}

// noopClients is enough clients of the no-op provider to fill two cores.
const noopClients = 4000

// scaling measures the no-op actions a second that a second core adds.
func (b *bench) scaling() error {
	type layout struct {
		// copies has the cores of each copy of simload.
		copies [][]int
		// thousands is the actions a second, in thousands.
		thousands series
	}
	one := layout{[][]int{{b.toolCore}}, series{}}
	two := layout{[][]int{b.bothCores()}, series{}}
	separate := layout{[][]int{{b.serverCore}, {b.toolCore}}, series{}}
	for round := range b.rounds {
		for _, l := range alternate(round, []layout{two, one, separate}) {
			rate, err := b.noopRateOfCopies(l.copies)
			if err != nil {
				return err
			}
			l.thousands[round] = rate / 1000
		}
	}
	q := divide(two.thousands, one.thousands)
	b.atLeast(q.describe("no-op actions a second, two cores over one", "thousand"), "%.2f ×", q.value(), 1.65)
	q = divide(separate.thousands, one.thousands)
	b.record(q.describe("the same for two separate copies, a core each", "thousand"), "%.2f ×", q.value())
	return nil
}

// noopRateOfCopies runs copies of simload at once, and returns the sum of their actions a second.
func (b *bench) noopRateOfCopies(copies [][]int) (sum float64, _ error) {
	rates := make([]float64, len(copies))
	var group errgroup.Group
	for i, cores := range copies {
		group.Go(func() (err error) {
			rates[i], err = b.noopRate(cores)
			return err
		})
	}
	err := group.Wait()
	for _, rate := range rates {
		sum += rate
	}
	return sum, err
}

// noopRate returns the actions a second in a window after the warm-up, by simload's own report.
func (b *bench) noopRate(cores []int) (float64, error) {
	const warmUpSeconds = 2
	w := b.noopWorkspace(1, durationArg(warmUpSeconds+b.seconds), clientsArg(noopClients), cores...)
	if _, _, err := w.apply(); err != nil {
		return 0, err
	}
	r, err := w.report(fmt.Sprintf("-after=%ds", warmUpSeconds))
	if err != nil {
		return 0, err
	}
	return r.Metrics.PerSecond, checkSucceeded(r)
}

// growth measures how cost grows with clients, length and actions.
func (b *bench) growth() (err error) {
	cpuSeconds := func(clients, seconds, actions int) float64 {
		if err != nil {
			return 0
		}
		var cpu time.Duration
		population := clientsArg(clients) + "\npace = \"1s\""
		_, cpu, err = b.noopWorkspace(actions, durationArg(seconds), population, b.toolCore).apply()
		return cpu.Seconds()
	}
	base := cpuSeconds(2000, 2, 2)
	b.atMost("CPU with ten times the clients", "%.1f ×", cpuSeconds(20_000, 2, 2)/base, 10)
	b.atMost("CPU with ten times the length", "%.1f ×", cpuSeconds(2000, 20, 2)/base, 10)
	b.atMost("CPU with ten times the actions", "%.1f ×", cpuSeconds(2000, 2, 20)/base, 10)
	return cmp.Or(err, b.flatMemory())
}

// flatMemory checks that memory stops growing during a run at full speed.
func (b *bench) flatMemory() error {
	w := b.noopWorkspace(1, "", clientsArg(2000), b.toolCore)
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return err
	}
	b.sleep(3 * time.Second)
	early, err := w.peakKiB()
	b.sleep(27 * time.Second)
	late, failure := w.peakKiB()
	b.atMost("peak memory after 30 s at full speed, over that after 3 s", "%.2f ×", late/early, 1.2)
	return cmp.Or(err, failure)
}
