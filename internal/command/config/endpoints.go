package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
)

// urlArgument is the argument with which an action may name its own host, in place of its provider's.
const urlArgument = "url"

// AddEndpoints tells the planner where each simulation and each pool's checks send. With envUnknown, as for the agents
// of a cluster, an address from env() counts as the same while the expression that gives it does.
func (l *Loaded) AddEndpoints(desired planner.Desired, envUnknown bool) {
	f := endpointFinder{Loaded: l, envUnknown: envUnknown}
	f.hasUnsetVariables = !l.Config.EvalContext().Variables["var"].IsWhollyKnown()
	for _, sim := range l.Program.Simulations {
		described := desired.Simulations[sim.Name]
		described.Endpoints = f.ofSimulation(sim)
		desired.Simulations[sim.Name] = described
	}
	for _, pool := range l.Program.Pools {
		described := desired.Pools[pool.Name]
		described.Endpoints = f.ofSimulation(pool.CheckSimulation)
		desired.Pools[pool.Name] = described
	}
}

type endpointFinder struct {
	*Loaded
	envUnknown, hasUnsetVariables bool
}

func (f endpointFinder) ofSimulation(sim *program.Simulation) planner.Endpoints {
	found, mask := planner.Endpoints{}, f.addresses.forSecrets(sim.Secrets)
	for _, route := range routesWithClients(sim) {
		for _, a := range sim.Actions {
			when, known := a.When.Resolve(noEnvironment, route.Params)
			if a.Provider == nil || known && when == value.Bool(false) && a.When.Uses()&expr.Environment == 0 {
				continue
			}
			sender := "route." + route.Name + " action." + a.Name
			endpoints, mentioned := f.ofAction(a, cmp.Or(route.Providers[a.Provider.Name], a.Provider), route.Params)
			found[sender] = maskEndpoints(endpoints, mask)
			if len(mentioned) > 0 { // they are compared apart, since the provider's endpoints may include them
				found[sender+" "+urlArgument] = maskEndpoints(mentioned, mask)
			}
		}
	}
	for _, fault := range sim.Faults {
		if d := f.Program.Dependency(fault.Dependency); d != nil {
			found["dependency."+d.Name] = []planner.Endpoint{planner.NewEndpoint(d.Upstream, d.Upstream)}
		}
	}
	return found
}

// routesWithClients returns the routes that get a share of the clients, with the default route if any are left for it.
func routesWithClients(sim *program.Simulation) (routes []program.Route) {
	left := 100.0
	for _, route := range sim.Routes {
		left -= route.Percent
		if route.Percent > 0 {
			routes = append(routes, *route)
		}
	}
	if left > program.PercentSlack {
		routes = append(routes, program.Route{Name: "default", Params: sim.Params})
	}
	return routes
}

func maskEndpoints(endpoints []planner.Endpoint, mask func(string) string) []planner.Endpoint {
	masked := slices.Clone(endpoints)
	for i, e := range masked {
		masked[i].Text = mask(e.Text)
	}
	return masked
}

// ofAction returns where an action sends. An absolute URL replaces the provider's endpoints. A URL whose host is known
// only at run time may go to any of those, and mentioned has the absolute URLs that its expression is made from.
func (f endpointFinder) ofAction(a *program.Action, p *program.Provider,
	params []value.Value) (endpoints, mentioned []planner.Endpoint) {
	own := f.hosts[keyOf(a.Args)].allEndpoints
	x := argumentExpr(a.Args, urlArgument)
	switch {
	case x == nil:
	case f.envUnknown && x.Uses()&expr.Environment != 0:
		mentioned = []planner.Endpoint{fromEnvironment(x, params, hostOf)}
	default:
		absolute := appendURLs(nil, value.String(x.KnownStart(os.LookupEnv, params)), x.Sensitive())
		if len(absolute) > 0 || f.hasUnsetVariables { // the URL may come from one of those
			return slices.Concat(own, absolute), nil
		}
		for _, part := range x.KnownParts(os.LookupEnv, params) {
			mentioned = appendURLs(mentioned, part, x.Sensitive())
		}
	}
	return slices.Concat(own, f.ofProvider(p)), mentioned
}

func (f endpointFinder) ofProvider(p *program.Provider) []planner.Endpoint {
	found := f.hosts[keyOf(p.Settings)]
	if !f.envUnknown || !found.readsEnv {
		return found.allEndpoints
	}
	endpoints, fields := slices.Clone(found.constantEndpoints), f.Schemas[p.Type].Settings.Args
	// A provider that marks no setting as its target takes that from one that it requires, such as a dsn.
	marksTargets := slices.ContainsFunc(fields, func(field schema.Field) bool { return field.Target })
	for _, field := range fields {
		if field.Target || field.Required && !marksTargets {
			for _, x := range argumentExprs(p.Settings, field.Name) {
				if x.Uses()&expr.Environment != 0 {
					endpoints = append(endpoints, fromEnvironment(x, nil, hostAndPathOf))
				}
			}
		}
	}
	return endpoints
}

// argumentExprs returns the expressions that an argument is made of.
func argumentExprs(args *program.Arguments, name string) (found []*expr.Expr) {
	written, exists := args.Locations[program.PathKey([]string{name})]
	for _, part := range args.Exprs {
		if exists && written.Range.Overlaps(part.Expr.Range()) {
			found = append(found, part.Expr)
		}
	}
	return found
}

// argumentExpr returns the expression of an argument that has one value, or nil.
func argumentExpr(args *program.Arguments, name string) *expr.Expr {
	if found := argumentExprs(args, name); len(found) == 1 {
		return found[0]
	}
	return nil
}

func noEnvironment(string) (string, bool) { return "", false }

// fromEnvironment returns an endpoint for an address that reads env(). It changes with the names of the variables, with
// what the expression adds to them, and with its fallback. place returns the part of an address that counts.
func fromEnvironment(x *expr.Expr, params []value.Value, place func(string) string) planner.Endpoint {
	var names []string
	reads := program.EnvReads(x.EnvReads(noEnvironment, params))
	for _, name := range reads.Selection().Names {
		names = append(names, reads.Label(name))
	}
	nameAsValue := func(name string) (string, bool) { return fmt.Sprintf("env-%x", name), true }
	key := place(x.KnownStart(nameAsValue, params)) + " " + place(x.KnownStart(noEnvironment, params))
	return planner.NewEndpoint(key, "(an address from env "+strings.Join(names, ", ")+")")
}

// hostAndPathOf is hostOf, followed by the target's path.
func hostAndPathOf(target string) string {
	target, _, _ = strings.Cut(target, "?")
	_, path, _ := strings.Cut(target[strings.LastIndex(target, "@")+1:], hostOf(target))
	return hostOf(target) + strings.TrimRight(path, "/")
}

// appendURLs adds the endpoints of the absolute URLs in a value, unless the list has them.
func appendURLs(list []planner.Endpoint, v value.Value, sensitive bool) []planner.Endpoint {
	if v.IsArray() || v.IsObject() {
		for _, element := range v.Elements() {
			list = appendURLs(list, element, sensitive)
		}
		return list
	}
	text, _ := v.AsString() // null has no text
	scheme, rest, _ := strings.Cut(text, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end] // the path may be no more than a format
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Host == "" {
		return list
	}
	endpoint := planner.NewEndpoint(u.String(), u.Scheme+"://"+u.Host)
	if sensitive {
		endpoint.Text = redact.Masked
	}
	if slices.Contains(list, endpoint) {
		return list
	}
	return append(list, endpoint)
}

// endpointsIn returns the endpoints of a block's targets. constant are those of them that do not come from env().
func endpointsIn(targets, constant []string, v program.Validation) (endpoints []planner.Endpoint) {
	hosts, shown := hostsIn(targets, v), maskTargets(targets, v)
	for i, target := range targets {
		u, err := url.Parse(target)
		if err != nil || u.Host == "" {
			endpoints = append(endpoints, planner.NewEndpoint(target, hosts[i]))
			continue
		}
		if planner.IsWebURL(u) && v.Args != v.Provider.Settings {
			u.Path = "" // an action's path names a resource, and not a target
		}
		path := strings.TrimRight(u.Path, "/")
		if path != "" && (shown[i] == redact.Masked || !slices.Contains(constant, target)) {
			path = "/" + redact.Masked
		}
		text := u.Scheme + "://" + hosts[i] + path
		if hosts[i] == redact.Masked {
			text = redact.Masked
		}
		endpoints = append(endpoints, planner.NewEndpoint(u.String(), text))
	}
	return endpoints
}
