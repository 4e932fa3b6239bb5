package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/inprocess"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// Options say which tests to run, and where to tell of them.
type Options struct {
	Inputs []hclspec.Input
	// Filters are names of tests or of their files, and may have wildcards. Without any, all tests run.
	Filters []string
	// JUnit holds the files to write the results to.
	JUnit   []outfile.Output
	Signals <-chan os.Signal
	// Finished is told of each test as it ends.
	Finished func(*acceptance.Result)
	// Case, if set, is the one case to run, of the one test with faults that Filters choose.
	Case string
	// Progress is told how many of a test's cases have run, of those known so far.
	Progress func(test string, done, known int)
	// Replay gives the command that runs one case. The values of sensitive inputs are masked.
	Replay func(test, only string, inputs []hclspec.Input) string
	Notice func(string)
}

// Run runs acceptance tests one after another, in this process. It may return
// results beside an error, which is then about writing them.
func Run(ctx context.Context, w *workspace.Workspace, o Options) (results acceptance.Results, err error) {
	l, err := w.Load(ctx, o.Inputs, false)
	if err != nil {
		return nil, err
	}
	tests, err := l.CompileTests()
	if err == nil {
		tests, err = chooseTests(tests, o.Filters)
	}
	if err != nil {
		return nil, err
	}
	if err := requireTestEnvironment(l, tests); err != nil {
		return nil, err
	}
	only, err := chooseCase(tests, o.Case)
	if err != nil {
		return nil, err
	}
	incidents := new(incidentLog)
	s, err := inprocess.NewRunner(ctx, w, o.Signals, runnerOptions(incidents))
	if err != nil {
		return nil, err
	}
	run := &suite{Options: o, only: only, proxies: serveDependencies(ctx, w, l.Program.Dependencies)}
	for _, t := range tests {
		results = append(results, run.runTest(ctx, newFixture(s, incidents, l, t)))
		o.Finished(&results[len(results)-1])
	}
	run.proxies.close()
	s.Close()
	return results, outfile.WriteAll(o.JUnit, func(to io.Writer, _ outfile.FileFormat) error { return results.JUnit(to) })
}

// chooseTests refuses to choose none, since that would pass for success.
func chooseTests(tests []*program.Test, filters []string) ([]*program.Test, error) {
	if len(tests) == 0 {
		return nil, errors.New("there are no tests: write a test block in a *.simtest.hcl file beside the configuration")
	}
	var names []string
	for _, t := range tests {
		names = append(names, t.Name)
	}
	chosen := map[*program.Test]bool{}
	for _, filter := range filters {
		pattern, found := path.Clean(strings.TrimPrefix(filter, "test.")), false
		for _, t := range tests {
			// A malformed pattern matches nothing.
			byName, _ := path.Match(pattern, t.Name)
			if byFile, _ := path.Match(path.Clean(filter), t.File); byName || byFile {
				chosen[t], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("-filter %q matches no test and no test file.%s", filter, suggest.Hint(filter, names))
		}
	}
	return slices.DeleteFunc(tests, func(t *program.Test) bool { return len(filters) > 0 && !chosen[t] }), nil
}

// suite is what the tests of one command share.
type suite struct {
	Options
	only    cases.Case
	proxies *proxies
}

func (run *suite) runTest(ctx context.Context, r *fixture) acceptance.Result {
	t, began := r.test, time.Now()
	result := acceptance.Result{Name: t.Name, File: t.File, Seed: *t.Simulation.Seed, Failures: []acceptance.Failure{}}
	if cause := context.Cause(r.stopping); cause != nil {
		result.Abort(acceptance.Skipped, cause.Error())
		return result
	}
	var afterwards error
	err := run.proxies.checkUsable(t, run.Notice)
	switch {
	case err != nil:
	case t.Faults != nil:
		err, afterwards = run.runWithFaults(ctx, r, &result), r.switchBackOn(ctx)
	default:
		err = r.runOnce(ctx, result.AddPass)
	}
	if err != nil && r.stopping.Err() != nil {
		result.Abort(acceptance.Stopped, context.Cause(r.stopping).Error())
	} else if err != nil {
		result.Abort(acceptance.Errored, err.Error())
	}
	if afterwards != nil {
		result.AbortWithResilienceOff(afterwards.Error(), r.stopping.Err() != nil)
	}
	for _, name := range slices.Sorted(maps.Keys(r.unhealthy)) {
		result.AddUnhealthyItem(name, r.unhealthy[name])
	}
	if r.stopping.Err() == nil {
		result.AddLateIncidents(r.late)
	}
	result.Seconds = time.Since(began).Round(time.Microsecond).Seconds()
	return result
}

// requireTestEnvironment is requireEnvironment for tests, which check their pools' items themselves.
func requireTestEnvironment(l *config.Loaded, tests []*program.Test) error {
	var simulations []*program.Simulation
	for _, t := range tests {
		simulations = append(simulations, t.Simulation)
		for _, pool := range t.Simulation.UsedPools() {
			simulations = append(simulations, pool.Restoration)
		}
	}
	return l.RequireEnvironment(simulations...)
}
