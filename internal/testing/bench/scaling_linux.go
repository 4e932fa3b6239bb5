package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// idle makes a workspace whose sessions do so many actions of a provider that does nothing.
func (b *bench) idle(actions int, simulation, population string, cores ...int) (*workspace, error) {
	var blocks, names strings.Builder
	for i := range actions {
		fmt.Fprintf(&blocks, "action \"noop_call\" \"a%d\" {}\n", i)
		fmt.Fprintf(&names, "action.a%d, ", i)
	}
	w, err := b.workspace(fmt.Sprintf(`
		simload {
			required_providers {
				noop = { path = %q }
			}
		}
		%s
		behavior "b" {
			step "s" { do = [%s] }
		}`, filepath.Join(b.bin, "simload-provider-noop"), &blocks, &names)+runs(simulation, population), cores...)
	if err == nil {
		_, err = w.run("init")
	}
	return w, err
}

// scaling measures how cost grows with cores, clients, length and actions.
func (b *bench) scaling() (err error) {
	// measure returns a run's actions a second, and its CPU time.
	measure := func(actions int, simulation, population string, cores ...int) (rate, cpu float64) {
		w, failure := b.idle(actions, simulation, population, cores...)
		if err = cmp.Or(err, failure); err != nil {
			return 0, 0
		}
		r, took, failure := w.apply()
		err = failure
		return r.Metrics.PerSecond, took.Seconds()
	}
	one, cpu := measure(1, lasting(b.seconds), atOnce(2000), b.toolCore)
	two, _ := measure(1, lasting(b.seconds), atOnce(2000), b.serverCore, b.toolCore)
	b.note("no-op actions a second, on one core", "%.0f", one)
	b.note("CPU of one, with the engine and start-up", "%.1f µs", 1e6*cpu/one/float64(b.seconds))
	b.atLeast("two cores over one", "%.2f ×", two/one, 1.6)
	apart, failure := b.twoCopies()
	b.note("two separate copies, a core each, over one", "%.2f ×", apart/one)
	err = cmp.Or(err, failure)

	paced := func(clients int) string { return atOnce(clients) + "\npace = \"1s\"" }
	_, base := measure(2, lasting(2), paced(2000), b.toolCore)
	_, clients := measure(2, lasting(2), paced(20_000), b.toolCore)
	_, length := measure(2, lasting(20), paced(2000), b.toolCore)
	_, actions := measure(20, lasting(2), paced(2000), b.toolCore)
	b.atMost("CPU with ten times the clients", "%.1f ×", clients/base, 10)
	b.atMost("CPU with ten times the length", "%.1f ×", length/base, 10)
	b.atMost("CPU with ten times the actions", "%.1f ×", actions/base, 10)
	return cmp.Or(err, b.flatMemory())
}

// twoCopies returns the actions a second of two runs that share nothing but the
// machine, which shows what its second core is worth.
func (b *bench) twoCopies() (float64, error) {
	var rates [2]float64
	var group errgroup.Group
	for i, core := range []int{b.serverCore, b.toolCore} {
		group.Go(func() error {
			w, err := b.idle(1, lasting(b.seconds), atOnce(2000), core)
			if err != nil {
				return err
			}
			r, _, err := w.apply()
			rates[i] = r.Metrics.PerSecond
			return err
		})
	}
	err := group.Wait()
	return rates[0] + rates[1], err
}

func (b *bench) flatMemory() error {
	w, err := b.idle(1, "", atOnce(2000), b.toolCore)
	if err != nil {
		return err
	}
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return err
	}
	b.pause(3 * time.Second)
	early, err := w.peakKiB()
	b.pause(27 * time.Second)
	late, failure := w.peakKiB()
	b.atMost("peak memory after 30 s at full speed, over that after 3 s", "%.2f ×", late/early, 1.2)
	return cmp.Or(err, failure)
}
