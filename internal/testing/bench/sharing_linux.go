package main

import (
	"errors"
	"fmt"
	"time"
)

const forcedWorkers = 8

// sharing profiles eight workers, to find how much of their CPU time more cores could not divide.
func (b *bench) sharing() error {
	perf, err := findProgram("apt-get install linux-perf", "perf")
	if err != nil {
		return err
	}
	// The run is halted after its profile. The duration only bounds it.
	duration := durationArg(b.seconds + 30)
	noop := func() *workspace { return b.noopWorkspace(1, duration, clientsArg(noopClients), b.bothCores()...) }
	get := func() *workspace {
		population := clientsArg(forcedWorkers * b.clients)
		return b.newWorkspace(getConfig(b.nginx.plainURL, "/", duration, population), b.bothCores()...)
	}
	return errors.Join(b.measureSharing(perf, "no-op", noop), b.measureSharing(perf, "plain GET", get))
}

func (b *bench) measureSharing(perf, title string, newWorkspace func() *workspace) error {
	percents, allRounds := series{}, account{}
	for round := range b.rounds {
		stacks, err := newWorkspace().profileWorkers(perf)
		if err != nil {
			return fmt.Errorf("%s: %w", title, err)
		}
		a := newAccount(stacks)
		percents[round] = a.percentOf(shared)
		allRounds.add(a)
	}
	percent := percents.median()
	b.below(percents.describe(title+" on eight workers: the CPU in what they share", "%.2f"), "%.2f%%", percent, 3)
	for _, e := range allRounds.largestShared(8) {
		b.record("  shared: "+e.name, "%.2f%%", allRounds.percent(func(other entry) bool { return other == e }))
	}
	b.record("  not shared: the workers' and streams' own work", "%.2f%%", allRounds.percentOf(own))
	b.record("  not shared: the collector's parallel work", "%.2f%%", allRounds.percentOf(collector))
	b.record("  not shared: each core's scheduler", "%.2f%%", allRounds.percentOf(scheduler))
	for _, cores := range []int{16, 64} {
		what := fmt.Sprintf("  a prediction by Amdahl's law, not a measurement: %d cores over one", cores)
		b.record(what, "%.1f ×", amdahl(percent, cores))
	}
	return nil
}

// profileWorkers starts the run with eight workers, and profiles the agent and its providers after a warm-up.
func (w *workspace) profileWorkers(perf string) ([]stack, error) {
	w.env = []string{fmt.Sprint("SIMLOAD_WORKERS=", forcedWorkers)}
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve", "-detach"); err != nil {
		return nil, err
	}
	w.sleep(1500 * time.Millisecond)
	pids, err := w.pids()
	if err != nil {
		return nil, err
	}
	data, err := w.recordProfile(perf, pids)
	if err != nil {
		return nil, err
	}
	w.halt()
	r, err := w.report()
	if err == nil {
		err = checkSucceeded(r)
	}
	if err != nil {
		return nil, err
	}
	return w.readProfile(perf, data)
}
