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

// scaling measures how cost grows with cores, clients, length and actions.
func (b *bench) scaling() (err error) {
	// measure returns a run's actions a second, and its CPU time.
	measure := func(actions int, simulation, population string, cores ...int) (rate, cpu float64) {
		if err != nil {
			return 0, 0
		}
		r, took, failure := b.noopWorkspace(actions, simulation, population, cores...).apply()
		err = failure
		return r.Metrics.PerSecond, took.Seconds()
	}
	oneCoreRate, cpu := measure(1, durationArg(longRunSeconds), clientsArg(2000), b.toolCore)
	twoCoreRate, _ := measure(1, durationArg(longRunSeconds), clientsArg(2000), b.serverCore, b.toolCore)
	b.record("no-op actions a second, on one core", "%.0f", oneCoreRate)
	b.record("CPU of one, with the engine and start-up", "%.1f µs", 1e6*cpu/oneCoreRate/float64(longRunSeconds))
	b.atLeast("two cores over one", "%.2f ×", twoCoreRate/oneCoreRate, 1.6)
	twoCopiesRate, failure := b.twoCopies()
	b.record("two separate copies, a core each, over one", "%.2f ×", twoCopiesRate/oneCoreRate)
	err = cmp.Or(err, failure)

	paced := func(clients int) string { return clientsArg(clients) + "\npace = \"1s\"" }
	_, base := measure(2, durationArg(2), paced(2000), b.toolCore)
	_, clients := measure(2, durationArg(2), paced(20_000), b.toolCore)
	_, length := measure(2, durationArg(20), paced(2000), b.toolCore)
	_, actions := measure(20, durationArg(2), paced(2000), b.toolCore)
	b.atMost("CPU with ten times the clients", "%.1f ×", clients/base, 10)
	b.atMost("CPU with ten times the length", "%.1f ×", length/base, 10)
	b.atMost("CPU with ten times the actions", "%.1f ×", actions/base, 10)
	return cmp.Or(err, b.flatMemory())
}

// twoCopies returns the actions per second of two runs on a core each, which is the limit for one run on two cores.
func (b *bench) twoCopies() (float64, error) {
	var rates [2]float64
	var group errgroup.Group
	for i, core := range []int{b.serverCore, b.toolCore} {
		group.Go(func() error {
			r, _, err := b.noopWorkspace(1, durationArg(longRunSeconds), clientsArg(2000), core).apply()
			rates[i] = r.Metrics.PerSecond
			return err
		})
	}
	err := group.Wait()
	return rates[0] + rates[1], err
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
