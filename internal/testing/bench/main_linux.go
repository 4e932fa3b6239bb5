package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// scenario is one part of the benchmark.
type scenario struct {
	name string
	run  func(*bench) error
}

func (s scenario) String() string { return s.name }

var scenarios = []scenario{
	{"cost", (*bench).cost}, {"scaling", (*bench).scaling}, {"sharing", (*bench).sharing},
	{"million", (*bench).million}, {"connections", (*bench).connections}, {"start", (*bench).start},
	{"arrivals", (*bench).arrivals}, {"growth", (*bench).growth}, {"overload", (*bench).overload},
	{"dashboard", (*bench).dashboard}, {"compressed", (*bench).compressed}, {"cluster", (*bench).cluster},
	{"overhead", (*bench).overhead}, {"queue", (*bench).queue}, {"modules", (*bench).modules},
	{"shared-queue", (*bench).sharedQueue},
}

// longRunSeconds is the length of the runs that are not repeated in rounds.
const longRunSeconds = 10

// settings are the flags.
type settings struct {
	// bin holds simload, the providers and the other tools that make has built. base holds an older simload, or is empty.
	bin, base                string
	seconds, rounds, clients int
	scenarios                []scenario
	works, overheadWorks     []work
	tools                    []tool
}

// bench holds the settings, servers and results that all scenarios share.
type bench struct {
	settings
	targets
	ctx                  context.Context
	dir                  string
	serverCore, toolCore int
	figures              []figure
}

func main() {
	run := measureAll
	if len(os.Args) > 2 && os.Args[1] == reapCommand {
		run = func() error { return reap(os.Args[2:]) }
	}
	if len(os.Args) == 4 && os.Args[1] == echoCommand {
		run = func() error { return serveEcho(os.Args[2], os.Args[3]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (s settings, err error) {
	flag.StringVar(&s.bin, "bin", "bin", "the `folder` that holds the binaries")
	flag.StringVar(&s.base, "base", "", "a `folder` with an older simload to compare with")
	flag.IntVar(&s.seconds, "seconds", 2, "the length of the window in which the steady state is measured")
	flag.IntVar(&s.rounds, "rounds", 5, "how many measurements a median is taken of")
	flag.IntVar(&s.clients, "clients", 64, "the closed clients of each work")
	only := flag.String("only", names(scenarios), "the `scenarios` to run")
	workNames := flag.String("works", names(works), "the `works` of the cost scenario")
	overheadNames := flag.String("overhead-works", "get,session", "the `works` of the overhead scenario")
	toolNames := flag.String("tools", names(tools), "the `tools` of the cost scenario")
	flag.Parse()
	if s.seconds < 1 || s.rounds < 1 || s.clients < 1 {
		return s, errors.New("-seconds, -rounds and -clients must be at least 1")
	}
	var errs [6]error
	s.scenarios, errs[0] = choose(scenarios, *only)
	s.works, errs[1] = choose(works, *workNames)
	s.tools, errs[2] = choose(tools, *toolNames)
	s.bin, errs[3] = filepath.Abs(s.bin)
	s.overheadWorks, errs[4] = choose(works, *overheadNames)
	if s.base != "" {
		s.base, errs[5] = filepath.Abs(s.base)
	}
	return s, errors.Join(errs[:]...)
}

func names[T fmt.Stringer](items []T) string {
	var list []string
	for _, item := range items {
		list = append(list, item.String())
	}
	return strings.Join(list, ",")
}

// choose parses a list of names. An unknown name is an error, since a run that measures nothing would pass.
func choose[T fmt.Stringer](items []T, list string) (chosen []T, _ error) {
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(items, func(item T) bool { return item.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, names(items))
		}
		chosen = append(chosen, items[i])
	}
	return chosen, nil
}

func measureAll() (err error) {
	b := &bench{}
	if b.settings, err = parseFlags(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.ctx = ctx
	if b.dir, err = os.MkdirTemp("", "simload-bench"); err != nil {
		return err
	}
	// This also halts any remaining agent, since its data folder is inside.
	defer func() { _ = os.RemoveAll(b.dir) }()
	// A scenario with a password makes simload create a key, which must not end up in the user's configuration.
	if err := os.Setenv("XDG_CONFIG_HOME", b.dir); err != nil {
		return err
	}
	if err := b.prepare(); err != nil {
		return err
	}
	defer b.stop()

	for _, s := range b.scenarios {
		fmt.Fprintln(os.Stderr, "measuring", s.name)
		if failure := s.run(b); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
		}
	}
	return errors.Join(err, printFigures(os.Stdout, b.figures))
}

func (b *bench) prepare() (err error) {
	if b.serverCore, b.toolCore, err = twoCores(); err != nil {
		return err
	}
	_, noTaskset := findProgram("apt-get install util-linux", "taskset")
	binary, noNginx := findProgram("apt-get install nginx", "nginx", "/usr/sbin/nginx") // only root has sbin on PATH
	if err := errors.Join(noTaskset, noNginx); err != nil {
		return err
	}
	if err := writeCertificate(b.dir); err != nil {
		return err
	}
	b.targets, err = b.startTargets(binary)
	return err
}

func (b *bench) bothCores() []int { return []int{b.serverCore, b.toolCore} }

// findProgram returns the path of the first of these programs that is installed.
func findProgram(remedy string, names ...string) (string, error) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s was not found; run `%s`", filepath.Base(names[0]), remedy)
}

// twoCores returns the first and the last core that this process may use.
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
