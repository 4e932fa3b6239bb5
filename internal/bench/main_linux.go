package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"
)

// maxRatio is the most CPU a request that simload may spend, as a multiple of wrk's.
const maxRatio = 4

func main() {
	run := compare
	if len(os.Args) > 2 && os.Args[1] == reapCommand {
		run = func() error { return reap(os.Args[2:]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare() error {
	simload := flag.String("simload", "bin/simload", "the simload `binary`")
	seconds := flag.Int("seconds", 10, "how long each tool runs")
	clients := flag.Int("clients", 64, "closed clients, a connection each")
	flag.Parse()
	if *seconds < 1 || *clients < 1 {
		return errors.New("-seconds and -clients must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	results, err := measureAll(ctx, *simload, load{clients: *clients, seconds: *seconds})
	if err != nil {
		return err
	}
	return judge(os.Stdout, results[0], results[1])
}

// measureAll returns wrk's result, then simload's.
func measureAll(ctx context.Context, simload string, l load) ([]result, error) {
	programs, missing := findPrograms(simload)
	serverCore, toolCore, err := twoCores()
	if err := errors.Join(missing, err); err != nil {
		return nil, err
	}
	if l.dir, err = os.MkdirTemp("", "simload-bench"); err != nil {
		return nil, err
	}
	// This also halts an agent that is left, since its data folder is inside.
	defer func() { _ = os.RemoveAll(l.dir) }()
	server, err := startNginx(ctx, programs.nginx, l.dir, serverCore)
	if err != nil {
		return nil, err
	}
	defer server.stop()
	l.url = server.url

	var results []result
	for _, t := range []tool{wrkTool(programs.wrk), simloadTool(programs.simload)} {
		fmt.Fprintf(os.Stderr, "%s: %d clients for %d s on core %d, nginx on core %d\n", t.name, l.clients, l.seconds, toolCore, serverCore)
		r, err := measure(ctx, t, l, server, toolCore)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
		results = append(results, r)
	}
	return results, nil
}

func judge(out io.Writer, baseline, subject result) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "tool\trequests\tCPU\tµs a request\t× %s\t\n", baseline.tool)
	for _, r := range []result{baseline, subject} {
		fmt.Fprintf(table, "%s\t%d\t%v\t%.1f\t%.2f\t\n", r.tool, r.requests, r.cpu.Round(time.Millisecond), r.micros(), r.micros()/baseline.micros())
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if ratio := subject.micros() / baseline.micros(); ratio > maxRatio {
		return fmt.Errorf("%s spends %.2f times the CPU of %s on a request; the limit is %d", subject.tool, ratio, baseline.tool, maxRatio)
	}
	return nil
}

type programs struct{ nginx, wrk, simload string }

// findPrograms names everything that is missing at once.
func findPrograms(simload string) (programs, error) {
	var missing []error
	find := func(remedy string, names ...string) string {
		for _, name := range names {
			if path, err := exec.LookPath(name); err == nil {
				return path
			}
		}
		missing = append(missing, fmt.Errorf("%s was not found; run `%s`", names[0], remedy))
		return ""
	}
	simload, err := filepath.Abs(simload)
	find("apt-get install util-linux", "taskset")
	found := programs{
		nginx:   find("apt-get install nginx", "nginx", "/usr/sbin/nginx"), // only root has sbin on PATH
		wrk:     find("apt-get install wrk", "wrk"),
		simload: find("make build", simload),
	}
	return found, errors.Join(append(missing, err)...)
}

// twoCores picks the first and last that this process may use.
func twoCores() (first, last int, err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, 0, err
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		return 0, 0, errors.New("two cores are needed: one for nginx, one for the tool")
	}
	return cores[0], cores[len(cores)-1], nil
}
