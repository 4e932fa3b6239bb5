package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// start measures how long a plan takes, and the time to start and the memory of a small run.
func (b *bench) start() error {
	if b.base == "" {
		fmt.Println("Skipped: the comparison of a small run with an older simload; name its folder with -base")
	}
	return errors.Join(b.planTime(), b.timeToStart(), b.smallRunMemory())
}

func (b *bench) planTime() error {
	w := b.rideshareWorkspace()
	plans := series{}
	for round := range b.rounds {
		began := time.Now()
		if _, err := w.run("plan"); err != nil {
			return err
		}
		plans[round] = millis(time.Since(began))
	}
	b.atMost("plan of the rideshare example", "%.0f ms", plans.median(), 300)
	return nil
}

// timeToStart takes three times the usual rounds, since each is short and varies by more than two versions do.
func (b *bench) timeToStart() error {
	current, base, err := b.measureVersions(3*b.rounds, func(program string) (float64, error) {
		server, err := startTimingServer()
		if err != nil {
			return 0, err
		}
		w := b.newWorkspace(getConfig(server.url(), "/0", "", "clients = 1\ntotal_sessions = 1"), b.bothCores()...)
		w.program = program
		began := time.Now()
		_, _, err = w.apply()
		_, arrived := server.stop()
		if err == nil && arrived.IsZero() {
			err = errors.New("the server saw no request")
		}
		return millis(arrived.Sub(began)), err
	})
	if err != nil {
		return err
	}
	b.atMost("from starting apply to the first request", "%.0f ms", current.median(), 500)
	b.noMoreThanBase(current, base, "ms")
	return nil
}

func (b *bench) smallRunMemory() error {
	current, base, err := b.measureVersions(b.rounds, func(program string) (float64, error) {
		configuration := getConfig(b.nginx.plainURL, "/", "", "clients = 10\nspawn_rate = 100\npace = \"100ms\"")
		w := b.newWorkspace(configuration, b.bothCores()...)
		w.program = program
		kib, _, err := w.measureClients(b.window())
		return kib / 1024, err
	})
	if err != nil {
		return err
	}
	b.record("10 clients that send 100 requests a second, agent and provider", "%.1f MiB", current.median())
	b.noMoreThanBase(current, base, "MiB")
	return nil
}

// measureVersions measures simload and, if there is one, the older simload, in alternating pairs.
func (b *bench) measureVersions(rounds int, measure func(program string) (float64, error)) (series, series, error) {
	type version struct {
		folder  string
		results series
	}
	current, base := version{b.bin, series{}}, version{b.base, series{}}
	// How much of a program counts as resident depends on how its file was written, so both are copied in the same way.
	for _, v := range []*version{&current, &base} {
		if err := b.copyProgram(&v.folder); err != nil {
			return nil, nil, err
		}
	}
	for round := range rounds {
		for _, v := range alternate(round, []version{current, base}) {
			if v.folder == "" {
				continue
			}
			result, err := measure(filepath.Join(v.folder, simloadName))
			if err != nil {
				return nil, nil, err
			}
			v.results[round] = result
		}
	}
	return current.results, base.results, nil
}

// copyProgram copies the simload in a folder, if one is named, and replaces the folder's name by that of the copy.
func (b *bench) copyProgram(folder *string) error {
	if *folder == "" {
		return nil
	}
	original := filepath.Join(*folder, simloadName)
	copied, err := os.MkdirTemp(b.dir, "")
	if err == nil {
		_, err = output(b.ctx, "cp", original, copied)
	}
	*folder = copied
	return err
}

func (b *bench) noMoreThanBase(current, base series, unit string) {
	if len(base) > 0 {
		q := divide(current, base)
		b.atMost(q.describe("the same over the older simload's", unit), "%.3f ×", q.value(), 1)
	}
}

// rideshareWorkspace installs a copy of the example, with its provider.
func (b *bench) rideshareWorkspace() *workspace {
	w := b.newWorkspace("", b.bothCores()...)
	if w.err != nil {
		return w
	}
	provider := filepath.Join(w.folder, "bin", "simload-provider-rideshare")
	w.err = errors.Join(os.CopyFS(w.folder, os.DirFS("examples/rideshare")), os.MkdirAll(filepath.Dir(provider), 0o700),
		os.Symlink(filepath.Join(b.bin, filepath.Base(provider)), provider))
	_, w.err = w.run("init")
	return w
}
