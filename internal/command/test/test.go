// Package test implements `simload test`, which runs acceptance tests against the real target, in the
// command's own process. Package acceptance judges the results, and package cases chooses the faults.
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
	"sync"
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
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
)

// Options say which tests to run, and where to report them.
type Options struct {
	Inputs []hclspec.Input
	// Filters are names of tests or of their files, and may have wildcards. Without any, all tests run.
	Filters []string
	// JUnit holds the files to write the results to.
	JUnit   []outfile.Output
	Signals <-chan os.Signal
	// Finished is called as each test ends.
	Finished func(*acceptance.Result)
	// Case, if set, is the only fault case to run. Filters must then select a single test with faults.
	Case string
	// Progress receives how many of a test's cases have run, of those known so far.
	Progress func(test string, done, known int)
	// Replay returns the command line that runs one case again. The values of sensitive inputs are masked.
	Replay func(test, faultCase string, inputs []hclspec.Input) string
	Notice func(string)
}

// Run runs the tests one after another. If it returns results together with an error, writing them failed.
func Run(ctx context.Context, w *workspace.Workspace, o Options) (results acceptance.Results, err error) {
	l, err := w.Load(ctx, o.Inputs)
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
	onlyCase, err := chooseCase(tests, o.Case)
	if err != nil {
		return nil, err
	}
	incidents := new(incidentLog)
	r, err := inprocess.NewRunner(ctx, w, o.Signals, incidents.runnerOptions())
	if err != nil {
		return nil, err
	}
	s := &suite{Options: o, onlyCase: onlyCase, proxies: serveDependencies(ctx, w, l.Program.Dependencies)}
	for _, t := range tests {
		results = append(results, s.runTest(ctx, newFixture(r, incidents, l, t)))
		o.Finished(&results[len(results)-1])
	}
	s.proxies.close()
	r.Close()
	return results, outfile.WriteAll(o.JUnit, func(to io.Writer, _ outfile.Format) error { return results.JUnit(to) })
}

// chooseTests applies -filter. Selecting no test is an error, since it would look like success.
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
			if byFile, _ := path.Match(path.Clean(filter), t.File); byName || byFile || t.Name == filter {
				chosen[t], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("-filter %q matches no test and no test file.%s", filter, suggest.Hint(filter, names))
		}
	}
	return slices.DeleteFunc(tests, func(t *program.Test) bool { return len(filters) > 0 && !chosen[t] }), nil
}

// requireTestEnvironment fails if an env() variable is unset that the tests or their pools' checks read.
func requireTestEnvironment(l *config.Loaded, tests []*program.Test) error {
	var simulations []*program.Simulation
	for _, t := range tests {
		simulations = append(simulations, t.Simulation)
		for _, p := range t.Simulation.UsedPools() {
			simulations = append(simulations, p.CheckSimulation)
		}
	}
	return l.RequireEnvironment(simulations...)
}

// suite holds what the tests of one command share.
type suite struct {
	Options
	// onlyCase is the case from -case, or nil.
	onlyCase cases.Case
	proxies  *proxies
}

func (s *suite) runTest(ctx context.Context, fx *fixture) acceptance.Result {
	t, began := fx.test, time.Now()
	result := acceptance.Result{Name: t.Name, File: t.File, Seed: *t.Simulation.Seed, Failures: []acceptance.Failure{}}
	if cause := context.Cause(fx.stopping); cause != nil {
		result.Abort(acceptance.Skipped, cause.Error())
		return result
	}
	var switchErr error
	err := s.proxies.checkUsable(t, s.Notice)
	switch {
	case err != nil:
	case t.Faults != nil:
		err = s.runWithFaults(ctx, fx, &result)
		switchErr = fx.switchBackOn(ctx)
	default:
		err = fx.runOnce(ctx, result.AddPass)
	}
	if err != nil && fx.stopping.Err() != nil {
		result.Abort(acceptance.Stopped, context.Cause(fx.stopping).Error())
	} else if err != nil {
		result.Abort(acceptance.Errored, err.Error())
	}
	if switchErr != nil {
		result.AbortWithResilienceOff(switchErr.Error(), fx.stopping.Err() != nil)
	}
	for _, name := range slices.Sorted(maps.Keys(fx.unhealthy)) {
		result.AddUnhealthyItem(name, fx.unhealthy[name])
	}
	if fx.stopping.Err() == nil {
		result.AddLateIncidents(fx.lateIncidents)
	}
	result.Seconds = time.Since(began).Round(time.Microsecond).Seconds()
	return result
}

// incidentLog collects the clients' failures. The runner's goroutine writes it and the command reads it.
type incidentLog struct {
	mu       sync.Mutex
	recorder acceptance.IncidentRecorder
}

// runnerOptions sends the runner's events to the log. Observe also makes the engine keep the clients' records.
func (l *incidentLog) runnerOptions() runner.Options {
	return runner.Options{OnSample: func(metrics.Sample) {}, Observe: l.observe}
}

func (l *incidentLog) observe(e trace.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recorder.Observe(e)
}

func (l *incidentLog) take() []acceptance.Incident {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recorder.Take()
}
