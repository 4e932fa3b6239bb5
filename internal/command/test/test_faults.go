package test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// chooseCase reads -case, which must be one that the one chosen test could have.
func chooseCase(tests []*program.Test, text string) (cases.Case, error) {
	if text == "" {
		return nil, nil
	}
	if len(tests) > 1 || tests[0].Faults == nil {
		return nil, errors.New("-case is for one test that has a faults block; choose it with -filter")
	}
	t := tests[0]
	c, err := cases.ParseCase(text)
	if err != nil {
		return nil, fmt.Errorf("-case: %w", err)
	}
	for _, f := range c {
		switch whole := t.Faults.Stage == program.StageMechanism; {
		case !slices.Contains(t.Faults.Dependencies, f.Dependency):
			return nil, fmt.Errorf("-case: test.%s fails no dependency named %q.%s", t.Name, f.Dependency, suggest.Hint(f.Dependency, t.Faults.Dependencies))
		case !slices.Contains(t.Faults.Kinds, f.Kind):
			return nil, fmt.Errorf("-case: the kinds of test.%s are %q, and not %q", t.Name, t.Faults.Kinds, f.Kind)
		case whole && f.Call != cases.AnyCall:
			return nil, fmt.Errorf("-case: the mechanism stage fails a whole dependency, as in '%s:*=%s'", f.Dependency, f.Kind)
		case !whole && f.Call == cases.AnyCall:
			return nil, fmt.Errorf("-case: the %s stage fails one call, as in '%s:GET /path=%s'", t.Faults.Stage, f.Dependency, f.Kind)
		}
	}
	if len(c) > t.Faults.AtOnce {
		return nil, fmt.Errorf("-case has %d faults, and test.%s has at most %d at once", len(c), t.Name, t.Faults.AtOnce)
	}
	return c, nil
}

// runWithFaults runs a test's stage, with the service's resilience as that needs it.
func (run *suite) runWithFaults(ctx context.Context, r *fixture, result *acceptance.Result) error {
	f := r.test.Faults
	first := f.ResilienceOn
	if f.Stage == program.StageIsolated {
		first, r.switchedOff = f.ResilienceOff, true
	}
	if reached, err := r.runSwitch(ctx, r.stopping, first); err != nil {
		r.serviceUntouched = !reached
		return err
	}
	err := r.open()
	if err == nil {
		b := &caseRunner{fixture: r, run: run, began: time.Now(), outcomes: map[string]acceptance.PassResult{}}
		var found cases.StageResult
		found, err = cases.Run(f, run.only, b)
		inputs := r.loaded.Config.MaskInputs(run.Inputs)
		result.AddCases(found, b.outcomes, func(c cases.Case) string { return run.Replay(r.test.Name, c.String(), inputs) })
		if err == nil && run.only == nil {
			result.RequireConclusive(r.test)
		}
	}
	return errors.Join(err, r.close(ctx))
}

// switchBackOn runs resilience_on after the isolated stage. Only a halt prevents it.
func (r *fixture) switchBackOn(ctx context.Context) error {
	if !r.switchedOff {
		return nil
	}
	_, err := r.runSwitch(ctx, r.Halted, r.test.Faults.ResilienceOn)
	if r.serviceUntouched { // nothing was switched off, so a failure leaves nothing off
		return nil
	}
	return err
}

// runSwitch runs resilience_off or resilience_on, if there is one, unless stopping ends first.
// reached is false only if nothing can have come to the service.
func (r *fixture) runSwitch(ctx, stopping context.Context, actions *program.Test) (reached bool, failed error) {
	if actions == nil {
		return false, nil
	}
	name := actions.Roles[0].Name
	if cause := context.Cause(stopping); cause != nil {
		return false, fmt.Errorf("%s did not run: %w", name, cause)
	}
	own := newFixture(r.Runner, r.incidents, r.loaded, actions)
	own.stopping = stopping
	err := own.runOnce(ctx, func(o acceptance.PassResult) {
		if reached = o.Connected; len(o.Failures) > 0 {
			text := strings.Replace(o.Failures[0].Message, " in step "+name, "", 1)
			for _, mishap := range slices.Compact(o.FailedActions) {
				text += "\n  " + strings.TrimPrefix(mishap, name+": ")
			}
			failed = errors.New(text)
		}
	})
	if err != nil {
		return true, fmt.Errorf("%s did not finish: %w", name, cmp.Or(context.Cause(stopping), err))
	}
	return reached, failed
}

// caseRunner plays a stage's cases on a rig.
type caseRunner struct {
	fixture *fixture
	run     *suite
	began   time.Time
	// outcomes are those of the failed cases.
	outcomes map[string]acceptance.PassResult
}

func (b *caseRunner) Now() time.Duration { return time.Since(b.began) }

func (b *caseRunner) Progress(done, known int) { b.run.Progress(b.fixture.test.Name, done, known) }

func (b *caseRunner) Sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-b.fixture.stopping.Done():
	}
	return context.Cause(b.fixture.stopping)
}

// RunPass has the faults in force only while the clients run, and not while items are checked.
func (b *caseRunner) RunPass(c cases.Case) (p cases.Pass, err error) {
	r, proxies := b.fixture, b.run.proxies
	end, err := r.runPassWith(func(items []pool.Grant) (end *acceptance.Pass, err error) {
		lift := func() error { return proxies.clearFaults(context.WithoutCancel(r.Halted), c) }
		if err = proxies.begin(r.stopping, c, r.test); err == nil {
			// After a signal, on_stop should find the service whole. An error here comes again below.
			keep := context.AfterFunc(r.stopping, func() { _ = lift() })
			end, err = r.runClients(items)
			keep()
		}
		if err == nil {
			p.Log, err = proxies.calls(r.stopping)
		}
		return end, errors.Join(err, lift())
	})
	p.Judge = func(seen cases.Observations) bool {
		o := acceptance.JudgeCase(r.test, *end, c, seen)
		if len(o.Failures) > 0 {
			b.outcomes[c.String()] = o
		}
		return len(o.Failures) == 0
	}
	return p, cmp.Or(err, context.Cause(r.stopping))
}

// ruleFor lasts as long as a pass can, so a frozen command leaves no fault behind.
func ruleFor(f cases.Fault, t *program.Test) proxymsg.Rule {
	realistic := t.Faults.Stage != program.StageIsolated
	rule := proxymsg.Rule{Kind: f.Kind, Percent: 100, Lifetime: t.Timeout + sharedStopTimeout}
	if f.Call != cases.AnyCall {
		rule.Method, rule.Path, _ = strings.Cut(f.Call, " ")
		rule.Occurrence, rule.MatchLater = f.Occurrence, realistic
	}
	switch f.Kind {
	case state.FaultError:
		rule.Status = t.Faults.Status
	case state.FaultDelay:
		rule.Delay = t.Faults.Delay
	case state.FaultTimeout:
		rule.Hold = realistic
	default:
	}
	return rule
}
