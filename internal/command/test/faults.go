package test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/fault/proxyctl"
	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// chooseCase parses -case, and checks that the selected test could produce that case.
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
	wholeDependency := t.Faults.Stage == program.StageMechanism
	for _, f := range c {
		switch {
		case !slices.Contains(t.Faults.Dependencies, f.Dependency):
			return nil, fmt.Errorf("-case: test.%s fails no dependency named %q.%s", t.Name, f.Dependency,
				suggest.Hint(f.Dependency, t.Faults.Dependencies))
		case !slices.Contains(t.Faults.Kinds, f.Kind):
			return nil, fmt.Errorf("-case: the kinds of test.%s are %q, and not %q", t.Name, t.Faults.Kinds, f.Kind)
		case wholeDependency && f.Call != cases.AnyCall:
			return nil, fmt.Errorf("-case: the mechanism stage fails a whole dependency, as in '%s:*=%s'", f.Dependency, f.Kind)
		case !wholeDependency && f.Call == cases.AnyCall:
			return nil, fmt.Errorf("-case: the %s stage fails one call, as in '%s:GET /path=%s'",
				t.Faults.Stage, f.Dependency, f.Kind)
		}
	}
	if len(c) > t.Faults.AtOnce {
		return nil, fmt.Errorf("-case has %d faults, and test.%s has at most %d at once", len(c), t.Name, t.Faults.AtOnce)
	}
	return c, nil
}

// runWithFaults runs the cases of a test with faults. First it switches the target's resilience (retries, fallbacks and
// the like) off if the test's stage is "isolated", and otherwise on.
func (s *suite) runWithFaults(ctx context.Context, fx *fixture, result *acceptance.Result) error {
	faults := fx.test.Faults
	switchActions := faults.ResilienceOn
	if faults.Stage == program.StageIsolated {
		switchActions = faults.ResilienceOff
		fx.switchedOff = true
	}
	if reached, err := fx.runSwitch(ctx, fx.stopping, switchActions); err != nil {
		fx.targetUntouched = !reached
		return err
	}
	err := fx.open()
	if err == nil {
		harness := &caseRunner{fixture: fx, suite: s, began: time.Now(), outcomes: map[string]acceptance.PassVerdict{}}
		var found cases.StageResult
		found, err = cases.Run(faults, s.onlyCase, harness)
		inputs := fx.loaded.Config.MaskInputs(s.Inputs)
		replay := func(c cases.Case) string { return s.Replay(fx.test.Name, c.String(), inputs) }
		result.AddCases(found, harness.outcomes, replay)
		if err == nil && s.onlyCase == nil {
			result.RequireConclusive(fx.test)
		}
	}
	return errors.Join(err, fx.close(ctx))
}

// switchBackOn runs resilience_on after the isolated stage. Only a halt prevents it.
func (fx *fixture) switchBackOn(ctx context.Context) error {
	if !fx.switchedOff {
		return nil
	}
	_, err := fx.runSwitch(ctx, fx.Halted, fx.test.Faults.ResilienceOn)
	if fx.targetUntouched { // nothing was switched off, so a failure leaves nothing off
		return nil
	}
	return err
}

// runSwitch runs the actions of resilience_off or resilience_on, if there are any, unless stopping is canceled first.
// reached is false only if no request can have reached the target.
func (fx *fixture) runSwitch(ctx, stopping context.Context, actions *program.Test) (reached bool, failed error) {
	if actions == nil {
		return false, nil
	}
	name := actions.Roles[0].Name
	if cause := context.Cause(stopping); cause != nil {
		return false, fmt.Errorf("%s did not run: %w", name, cause)
	}
	switcher := newFixture(fx.Runner, fx.incidents, fx.loaded, actions)
	switcher.stopping = stopping
	err := switcher.runOnce(ctx, func(o acceptance.PassVerdict) {
		reached = o.Connected
		if len(o.Failures) > 0 {
			text := strings.Replace(o.Failures[0].Message, " in step "+name, "", 1)
			for _, failure := range slices.Compact(o.FailedActions) {
				text += "\n  " + strings.TrimPrefix(failure, name+": ")
			}
			failed = errors.New(text)
		}
	})
	if err != nil {
		return true, fmt.Errorf("%s did not finish: %w", name, cmp.Or(context.Cause(stopping), err))
	}
	return reached, failed
}

// caseRunner runs fault cases on a fixture, for package cases.
type caseRunner struct {
	fixture *fixture
	suite   *suite
	began   time.Time
	// outcomes holds the result of each failed case, by the case's text.
	outcomes map[string]acceptance.PassVerdict
}

func (r *caseRunner) Now() time.Duration { return time.Since(r.began) }

func (r *caseRunner) Progress(done, known int) { r.suite.Progress(r.fixture.test.Name, done, known) }

func (r *caseRunner) Sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-r.fixture.stopping.Done():
	}
	return context.Cause(r.fixture.stopping)
}

// RunPass runs one case. Its faults are in force only while the clients run, and not while items are checked.
func (r *caseRunner) RunPass(c cases.Case) (p cases.Pass, err error) {
	fx, ps := r.fixture, r.suite.proxies
	end, err := fx.runPass(func(items []pool.Grant) (end *acceptance.Pass, err error) {
		clearFaults := func() error { return ps.clearFaults(context.WithoutCancel(fx.Halted), c) }
		err = ps.begin(fx.stopping, c, fx.test)
		if err == nil {
			// After a signal, on_stop should run without faults. The final clearFaults reports any error.
			stop := context.AfterFunc(fx.stopping, func() { _ = clearFaults() })
			end, err = fx.runClients(items)
			stop()
		}
		if err == nil {
			p.Log, err = ps.calls(fx.stopping)
		}
		return end, errors.Join(err, clearFaults())
	})
	p.Judge = func(seen cases.Observations) bool {
		o := acceptance.JudgeCase(fx.test, *end, c, seen)
		if len(o.Failures) > 0 {
			r.outcomes[c.String()] = o
		}
		return len(o.Failures) == 0
	}
	return p, cmp.Or(err, context.Cause(fx.stopping))
}

// ruleFor returns the proxy rule of a fault. The rule expires, so that a frozen command leaves no fault behind.
func ruleFor(f cases.Fault, t *program.Test) proxymsg.Rule {
	// Outside the isolated stage a fault acts like a real outage: it also hits later calls, and a timeout really waits.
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

// proxies serve a configuration's dependencies for as long as its tests run.
type proxies struct {
	// started are the proxies that this command started.
	started []*proxyctl.Proxy
	// applied names the dependencies that the workspace's agent serves already.
	applied []string
	// announced is set once the notice about the applied dependencies has been printed.
	announced bool
	// err says why some dependencies could not be served.
	err error
}

func serveDependencies(ctx context.Context, w *workspace.Workspace, dependencies []*program.Dependency) *proxies {
	ps := &proxies{}
	for _, d := range dependencies {
		p, err := proxyctl.Start(ctx, *d, host.Options{Log: w.Log})
		switch {
		case err == nil:
			ps.started = append(ps.started, p)
		case isServedByAgent(ctx, w, d):
			ps.applied = append(ps.applied, d.Name)
		default:
			ps.err = errors.Join(ps.err, err)
		}
	}
	return ps
}

// checkUsable fails if a test cannot run with these proxies. It also announces, once, those that the agent serves.
func (ps *proxies) checkUsable(t *program.Test, notice func(string)) error {
	if ps.err == nil && t.Faults != nil && len(ps.applied) > 0 {
		return fmt.Errorf("the port of dependency.%s is in use by this workspace's agent, and a test with faults needs the "+
			"proxies to itself: run `simload destroy` first", ps.applied[0])
	}
	if ps.err == nil && !ps.announced {
		ps.announced = true
		for _, name := range ps.applied {
			notice(fmt.Sprintf("dependency.%s is applied, so its calls go through the agent's proxy, and meet any fault that "+
				"is in force there.", name))
		}
	}
	return ps.err
}

// begin clears the proxies' call logs, and puts a case's faults in force.
func (ps *proxies) begin(ctx context.Context, c cases.Case, t *program.Test) error {
	for _, p := range ps.started {
		var rules []proxymsg.Rule
		for _, f := range c {
			if f.Dependency == p.Dependency().Name {
				rules = append(rules, ruleFor(f, t))
			}
		}
		err := p.BeginCase(ctx)
		if err == nil && len(rules) > 0 {
			err = p.SetRules(ctx, rules)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (ps *proxies) clearFaults(ctx context.Context, c cases.Case) (err error) {
	ctx, cancel := context.WithTimeout(ctx, state.EmbeddedTimeout)
	defer cancel()
	for _, p := range ps.started {
		if slices.ContainsFunc(c, func(f cases.Fault) bool { return f.Dependency == p.Dependency().Name }) {
			err = errors.Join(err, p.SetRules(ctx, nil))
		}
	}
	return err
}

// calls returns the proxies' call logs. It fails if a real dependency failed, since the case would get the blame.
func (ps *proxies) calls(ctx context.Context) (log cases.CallLog, err error) {
	for _, p := range ps.started {
		calls, err := p.Calls(ctx)
		if err != nil {
			return nil, err
		}
		log = append(log, calls...)
	}
	for _, c := range log {
		if c.UpstreamError != "" && !c.GaveUp {
			return nil, fmt.Errorf("the upstream of dependency.%s did not answer %s, although no fault was injected: %s",
				c.Dependency, c.Name(), c.UpstreamError)
		}
	}
	return log, nil
}

func (ps *proxies) close() {
	for _, p := range ps.started {
		p.Close()
	}
}

// isServedByAgent reports whether a live agent on this machine serves a dependency as the files describe it.
func isServedByAgent(ctx context.Context, w *workspace.Workspace, d *program.Dependency) bool {
	stored, err := w.Records(ctx)
	spec := stored.Workspace.Dependencies[d.Name]
	if err != nil || spec.Listen != d.Listen || spec.Upstream != d.Upstream {
		return false
	}
	hostname, _ := os.Hostname() // without a name, no agent counts as local
	for _, a := range stored.Agents {
		if proxy, listed := a.Proxies.Status[d.Name]; listed && proxy.Problem == "" && !a.Gone && a.Host == hostname {
			return w.Backend.Shared() || store.AgentPID(w.Folder) != 0
		}
	}
	return false
}
