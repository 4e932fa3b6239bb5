package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/fault/proxyctl"
	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// proxies serve a configuration's dependencies for as long as its tests run.
type proxies struct {
	// own are the proxies that this command started.
	own []*proxyctl.Proxy
	// applied names the dependencies that the workspace's agent serves already.
	applied []string
	// announced is set once the user has been told about the applied ones.
	announced bool
	// err is why some could not be served.
	err error
}

func serveDependencies(ctx context.Context, w *workspace.Workspace, all []*program.Dependency) *proxies {
	ps := &proxies{}
	for _, d := range all {
		p, err := proxyctl.Start(ctx, *d, host.Options{Log: w.Log})
		switch {
		case err == nil:
			ps.own = append(ps.own, p)
		case agentServes(ctx, w, d):
			ps.applied = append(ps.applied, d.Name)
		default:
			ps.err = errors.Join(ps.err, err)
		}
	}
	return ps
}

// checkUsable fails if a test cannot run with these proxies. On its first success it announces the applied ones.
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
	for _, p := range ps.own {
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
	for _, p := range ps.own {
		if slices.ContainsFunc(c, func(f cases.Fault) bool { return f.Dependency == p.Dependency().Name }) {
			err = errors.Join(err, p.SetRules(ctx, nil))
		}
	}
	return err
}

// calls returns the proxies' call logs. It fails if an upstream failed by itself, since the case would get the blame.
func (ps *proxies) calls(ctx context.Context) (log cases.CallLog, err error) {
	for _, p := range ps.own {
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
	for _, p := range ps.own {
		p.Close()
	}
}

// agentServes reports whether a live agent on this machine serves a dependency exactly as the files describe it.
func agentServes(ctx context.Context, w *workspace.Workspace, d *program.Dependency) bool {
	stored, err := w.Records(ctx)
	spec := stored.Workspace.Dependencies[d.Name]
	if err != nil || spec.Listen != d.Listen || spec.Upstream != d.Upstream {
		return false
	}
	here, _ := os.Hostname() // without a name, no agent is taken to be here
	for _, a := range stored.Agents {
		if proxy, listed := a.Proxies.Status[d.Name]; listed && proxy.Problem == "" && !a.Gone && a.Host == here {
			return w.Backend.Shared() || store.AgentPID(w.Folder) != 0
		}
	}
	return false
}
