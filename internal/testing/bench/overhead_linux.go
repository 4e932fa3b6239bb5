package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A cost of 2% is far less than the machine's speed varies from one run to the next. So the two sides of each of these
// ratios take short turns on the same core, each against a server of its own, while the other is stopped.

const (
	// overheadWarmUpSeconds includes the first export, after a second, which sets up the exporter's client.
	overheadWarmUpSeconds = 2
	turn                  = 50 * time.Millisecond
	// overheadWindows is how many windows the turns last. By default that is 10 s, which includes an export of metrics.
	overheadWindows = 5
)

// variant is one side of such a ratio.
type variant struct {
	program string
	env     []string
	// settings are further blocks at the top of the configuration, and simulation further lines of its simulation.
	settings, simulation string
}

// overhead measures what samples, and tracing at 1%, add to the CPU time for a request.
func (b *bench) overhead() error {
	var servers [2]targets
	for i := range servers {
		var err error
		if servers[i], err = b.startTargets(b.nginx.binary); err != nil {
			return err
		}
		defer servers[i].stop()
	}
	switchable, err := b.buildWithSampleSwitch()
	if err != nil {
		return err
	}
	sampled := variant{program: switchable, env: []string{samplesVariable + "=on"}}
	unsampled := variant{program: switchable, env: []string{samplesVariable + "=off"}}
	plain := variant{program: filepath.Join(b.bin, simloadName)}
	traced := variant{
		program: plain.program, simulation: "tracing { percent = 1 }",
		settings: fmt.Sprintf("simload {\nexport \"otlp\" { endpoint = %q }\n}\n", b.nginx.plainURL),
	}
	for _, w := range b.overheadWorks {
		err = errors.Join(err,
			b.recordOverhead(w, "samples", 2, servers, sampled, unsampled),
			b.recordOverhead(w, "tracing at 1%, with its export", 3, servers, traced, plain))
		if b.base != "" {
			base := variant{program: filepath.Join(b.base, simloadName)}
			err = errors.Join(err, b.recordOverhead(w, "everything since the base", 0, servers, plain, base))
		}
	}
	return err
}

// recordOverhead records the percentage by which a request of one variant costs more than one of another. A limit of 0
// is none. Each round measures both orders, since the side that starts first costs a little more.
func (b *bench) recordOverhead(w work, title string, limit float64, servers [2]targets, with, without variant) error {
	percents := series{}
	for round := range b.rounds {
		first, firstErr := b.measureTogether(w, servers, with, without)
		second, secondErr := b.measureTogether(w, servers, without, with)
		if err := errors.Join(firstErr, secondErr); err != nil {
			return fmt.Errorf("%s, %s: %w", w.title, title, err)
		}
		percents[round] = 100 * (math.Sqrt(first[0]/first[1]*second[1]/second[0]) - 1)
	}
	what := percents.describe(fmt.Sprintf("%s: CPU added by %s", w.title, title), "%.1f")
	if limit == 0 {
		b.record(what, "%.2f%%", percents.median())
	} else {
		b.below(what, "%.2f%%", percents.median(), limit)
	}
	return nil
}

// side is a variant that is running.
type side struct {
	*workspace
	server server
	job    *job
	before count
}

// measureTogether runs the variants in turns, and returns the CPU time for a request of each in the same window.
func (b *bench) measureTogether(w work, servers [2]targets, variants ...variant) (micros []float64, err error) {
	ctx, cancel := context.WithTimeout(b.ctx, overheadWindows*b.window()+exitTimeout)
	defer cancel()
	var sides []side
	defer func() {
		for _, s := range sides {
			err = errors.Join(err, s.finish())
		}
	}()
	for i, v := range variants {
		s, err := b.startSide(ctx, w, servers[i], v)
		if err != nil {
			return nil, err
		}
		sides = append(sides, s)
	}
	for _, s := range sides {
		if err := awaitRequest(s.server, s.job, s.before); err != nil {
			return nil, err
		}
	}
	b.sleep(overheadWarmUpSeconds * time.Second)
	from, fromErr := readAll(sides)
	turnsErr := b.takeTurns(sides)
	until, untilErr := readAll(sides)
	for i := range sides {
		micros = append(micros, (until[i].cpu-from[i].cpu).Seconds()*1e6/float64(until[i].Requests-from[i].Requests))
	}
	return micros, errors.Join(fromErr, turnsErr, untilErr)
}

// takeTurns lets one of two sides run at a time.
func (b *bench) takeTurns(sides []side) (err error) {
	pids := [][]int{sides[0].job.pids(), sides[1].job.pids()}
	for i := range int(overheadWindows * b.window() / turn) {
		err = errors.Join(err, signalAll(pids[i%2], syscall.SIGSTOP), signalAll(pids[1-i%2], syscall.SIGCONT))
		b.sleep(turn)
	}
	return errors.Join(err, signalAll(slices.Concat(pids...), syscall.SIGCONT))
}

func signalAll(pids []int, signal syscall.Signal) (err error) {
	for _, pid := range pids {
		err = errors.Join(err, syscall.Kill(pid, signal))
	}
	return err
}

func (b *bench) startSide(ctx context.Context, w work, t targets, v variant) (s side, err error) {
	server, url := w.target(t)
	// Each side must outlast the other's start, the warm-up and the turns.
	duration := durationArg(1 + overheadWarmUpSeconds + overheadWindows*b.seconds)
	simulation := simulationConfig(duration+"\n"+v.simulation, clientsArg(b.clients))
	s.workspace = b.newWorkspace(v.settings+fmt.Sprintf(w.configuration, url)+simulation, b.toolCore)
	s.program, s.env, s.server = v.program, v.env, server
	s.before, err = server.count()
	if err != nil || s.err != nil {
		return s, errors.Join(err, s.err)
	}
	s.job, err = startJob(ctx, s.command("apply", "-auto-approve"))
	return s, err
}

// finish waits for the run, and fails if the load or the export went wrong.
func (s side) finish() error {
	if err := s.job.wait(); err != nil {
		return err
	}
	r, err := s.report()
	if err != nil {
		return err
	}
	for _, note := range r.Notes {
		if strings.HasPrefix(string(note.Kind), "export_") {
			return errors.New(note.Text)
		}
	}
	return checkSucceeded(r)
}

func readAll(sides []side) (readings []reading, err error) {
	for _, s := range sides {
		r, failure := read(s.server, s.job)
		readings, err = append(readings, r), errors.Join(err, failure)
	}
	return readings, err
}
