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
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"golang.org/x/sys/unix"
)

// scenario is one part of the benchmark.
type scenario struct {
	name string
	run  func(*bench) error
}

var scenarios = []scenario{
	{"cost", (*bench).cost}, {"memory", (*bench).memory}, {"arrivals", (*bench).arrivals},
	{"scaling", (*bench).scaling}, {"overload", (*bench).overload}, {"start", (*bench).start},
	{"dashboard", (*bench).dashboard}, {"compressed", (*bench).compressed},
}

// bench holds the settings and results that all scenarios share.
type bench struct {
	ctx context.Context
	// bin holds simload, the providers and the other tools that make has built.
	bin, dir             string
	seconds, clients     int
	serverCore, toolCore int
	nginx                *nginx
	figures              []figure
}

// figure is one measurement. target is empty if the figure has no limit.
type figure struct {
	what, value, target string
	missed              bool
}

func main() {
	run := measureAll
	if len(os.Args) > 2 && os.Args[1] == reapCommand {
		run = func() error { return reap(os.Args[2:]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func measureAll() (err error) {
	b := &bench{}
	flag.StringVar(&b.bin, "bin", "bin", "the `folder` that holds the binaries")
	flag.IntVar(&b.seconds, "seconds", 10, "how long each tool runs")
	flag.IntVar(&b.clients, "clients", 64, "closed clients, a connection each")
	only := flag.String("only", "", "the `scenarios` to run, with commas between")
	flag.Parse()
	if b.seconds < 1 || b.clients < 1 {
		return errors.New("-seconds and -clients must be at least 1")
	}
	chosen, err := selectScenarios(*only)
	if err != nil {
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
	defer b.nginx.stop()

	for _, s := range chosen {
		fmt.Fprintln(os.Stderr, "measuring", s.name)
		if failure := s.run(b); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
		}
	}
	return errors.Join(err, printFigures(os.Stdout, b.figures))
}

// selectScenarios parses -only. An unknown name is an error, since a run that measures nothing would pass.
func selectScenarios(only string) (chosen []scenario, _ error) {
	if only == "" {
		return scenarios, nil
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("-only: there is no scenario named %q", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

func (b *bench) prepare() (err error) {
	if b.bin, err = filepath.Abs(b.bin); err != nil {
		return err
	}
	if b.serverCore, b.toolCore, err = twoCores(); err != nil {
		return err
	}
	_, noTaskset := findProgram("apt-get install util-linux", "taskset")
	binary, noNginx := findProgram("apt-get install nginx", "nginx", "/usr/sbin/nginx") // only root has sbin on PATH
	if err := errors.Join(noTaskset, noNginx); err != nil {
		return err
	}
	b.nginx, err = startNginx(b.ctx, binary, b.dir, b.serverCore)
	return err
}

func (b *bench) record(what, format string, value float64) {
	b.figures = append(b.figures, figure{what: what, value: fmt.Sprintf(format, value)})
}

// atMost records a figure that must not exceed limit. NaN misses the target.
func (b *bench) atMost(what, format string, value, limit float64) {
	target := "≤ " + fmt.Sprintf(format, limit)
	b.figures = append(b.figures, figure{what, fmt.Sprintf(format, value), target, !(value <= limit)})
}

func (b *bench) atLeast(what, format string, value, limit float64) {
	target := "≥ " + fmt.Sprintf(format, limit)
	b.figures = append(b.figures, figure{what, fmt.Sprintf(format, value), target, !(value >= limit)})
}

// printFigures prints the results as a table, and fails if a target was missed.
func printFigures(out io.Writer, figures []figure) error {
	table, missed := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), 0
	fmt.Fprintln(table, "Figure\tMeasured\tTarget")
	for _, f := range figures {
		if f.missed {
			f.target += "   MISSED"
			missed++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.what, f.value, f.target)
	}
	if err := table.Flush(); err != nil || missed == 0 {
		return err
	}
	return fmt.Errorf("%d of the targets were missed", missed)
}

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
