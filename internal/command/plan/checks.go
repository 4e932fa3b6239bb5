package plan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// OwnerID identifies the working folder's configuration, for state.Workspace.Owner. A workspace has an owner so that
// one configuration does not replace another's load by accident. With the embedded store the ID is the working folder's
// path. If the data folder is inside the working folder, the path is relative, so that the two can be moved together.
func OwnerID(ctx context.Context, w *workspace.Workspace, l *config.Loaded) (string, error) {
	if w.Backend.Shared() {
		files, location, err := identifyConfiguration(ctx, l.Sources)
		return files + " " + location, err
	}
	workingFolder, err := fileio.Resolve(".")
	if err != nil {
		return "", err
	}
	dataFolder, err := fileio.Resolve(string(w.Folder))
	if err != nil {
		return "", err
	}
	if relative, err := filepath.Rel(workingFolder, dataFolder); err == nil && filepath.IsLocal(relative) {
		return filepath.Rel(dataFolder, workingFolder)
	}
	return workingFolder, nil
}

// findOtherOwner returns the location in an OwnerID, or "" if the ID is that of the configuration l.
func findOtherOwner(ctx context.Context, w *workspace.Workspace, l *config.Loaded, ownerID string) (string, error) {
	if ownerID == "" {
		return "", nil
	}
	if w.Backend.Shared() {
		files, location, err := identifyConfiguration(ctx, l.Sources)
		ownerFiles, ownerLocation, _ := strings.Cut(ownerID, " ")
		if ownerFiles == files || ownerLocation == location {
			return "", err
		}
		return ownerLocation, err
	}
	if !filepath.IsAbs(ownerID) {
		dataFolder, err := fileio.Resolve(string(w.Folder))
		if err != nil {
			return "", err
		}
		ownerID = filepath.Join(dataFolder, ownerID)
	}
	if fileio.SameFile(".", ownerID) {
		return "", nil
	}
	return ownerID, nil
}

// CheckOwner rejects a plan for a workspace that another configuration owns, unless takeOver is set.
// A change of owner after planning makes the plan stale.
func (p *Plan) CheckOwner(takeOver bool) error {
	if p.OtherOwner == "" || takeOver {
		return nil
	}
	return fmt.Errorf("this workspace belongs to the configuration in %q; apply from there, "+
		"or use `simload apply -take-over` to put this one in its place", p.OtherOwner)
}

// identifyConfiguration returns the two halves of a shared store's OwnerID. files is a digest of the *.sim.hcl files.
// location is a git repository and a folder in it; outside a repository it is a host and a path. Two configurations
// count as the same if either half matches, since a path means nothing on another machine.
func identifyConfiguration(ctx context.Context, sources *store.Sources) (files, location string, err error) {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(sources.Files)) {
		if strings.HasSuffix(name, ".sim.hcl") {
			fmt.Fprintf(digest, "%q %q\n", name, sources.Files[name])
		}
	}
	files = fmt.Sprintf("%x", digest.Sum(nil))
	if origin := git(ctx, "config", "--local", "--get", "remote.origin.url"); origin != "" {
		return files, path.Join(repositoryName(origin), git(ctx, "rev-parse", "--show-prefix")), nil
	}
	workingFolder, err := fileio.Resolve(".")
	hostname, _ := os.Hostname() // the path alone will do
	return files, hostname + ":" + workingFolder, err
}

// git returns the output of a git command, which is empty without git or outside a repository.
func git(ctx context.Context, args ...string) string {
	out, _ := exec.CommandContext(ctx, "git", args...).Output()
	return strings.TrimSpace(string(out))
}

// remoteAddress matches the host part of a git remote: a URL with any port, or scp's user@host:path.
var remoteAddress = regexp.MustCompile(`^(?:\w[\w+]*://(?:.*@)?([^/:]+)(?::\d*)?/|(?:[^/]*@)?([^/:]+):/?)`)

// repositoryName normalizes a remote's address, so that SSH and HTTPS give the same name and a CI token is left out.
func repositoryName(origin string) string {
	return strings.TrimSuffix(strings.TrimRight(remoteAddress.ReplaceAllString(origin, "$1$2/"), "/"), ".git")
}

// The capacity of agents, from docs/performance.md.
const (
	sessionsPerCore = 20_000 // sessions per second, if each session sends one request
	clientsPerCore  = 500_000
	// portsPerHost is the size of Linux's default ephemeral port range, which bounds connections to one address.
	portsPerHost = 28_232
	// spareDescriptors are the file descriptors that a provider needs apart from its connections. Each worker
	// takes descriptorsPerWorker more, for its stream and its poller.
	spareDescriptors, descriptorsPerWorker = 64, 5
)

// demand is the load that a configuration would put on its agents if all its peaks came at once.
type demand struct {
	clients, sessionsPerSecond float64
	// connections counts the clients that have a connection of their own.
	connections float64
}

func peakDemand(prog *program.Program) (d demand) {
	for _, sim := range prog.Simulations {
		var clients, sessions float64
		for _, p := range sim.Populations {
			peak := p.Load.Peak(sim.End)
			if p.Model == program.Open {
				sessions += peak
				continue
			}
			peak = min(peak, float64(p.MaxClients))
			clients += peak
			if p.Pace > 0 {
				sessions += peak / p.Pace.Seconds()
			}
		}
		if ceiling := sim.Limits.MaxClients; ceiling > 0 {
			clients = min(clients, float64(ceiling))
		}
		if ceiling := sim.Limits.MaxPerSecond; ceiling > 0 {
			sessions = min(sessions, ceiling)
		}
		d.clients += clients
		d.sessionsPerSecond += sessions
		if connectsPerClient(sim) {
			d.connections += clients
		}
	}
	return d
}

func connectsPerClient(sim *program.Simulation) bool {
	return slices.ContainsFunc(sim.Definitions, func(d program.Definition) bool {
		return strings.HasPrefix(d.Address, "provider.") && slices.ContainsFunc(d.Settings, func(s program.Setting) bool {
			return s.Name == "connections" && s.Text == `"per_client"`
		})
	})
}

// shortages returns a sentence for each resource of which the agents have too little. Shards are assigned by
// cores, so the agent with the least for its share sets the limit. Agents on one host share its cores and ports.
func (d demand) shortages(agents []*state.Agent) (found []string) {
	agentsOnHost, allCores := map[string]float64{}, 0
	for _, a := range agents {
		agentsOnHost[a.Host]++
		allCores += max(a.Cores, 1)
	}
	check := func(needed float64, unit, resource string, perAgent func(*state.Agent) float64) {
		available := needed
		for _, a := range agents {
			if n := perAgent(a); n > 0 { // 0 means unknown
				available = min(available, n*float64(allCores)/float64(max(a.Cores, 1)))
			}
		}
		if needed > available {
			found = append(found, fmt.Sprintf("The peak is %s %s, and the agents' %s allow about %s.",
				termfmt.Count(int64(needed)), unit, resource, termfmt.Count(int64(available))))
		}
	}
	cores := func(a *state.Agent) float64 { return float64(a.Cores) / agentsOnHost[a.Host] }
	sessions := func(a *state.Agent) float64 { return cores(a) * sessionsPerCore }
	clients := func(a *state.Agent) float64 { return min(cores(a)*clientsPerCore, program.MaxClientsPerAgent) }
	files := func(a *state.Agent) float64 {
		return float64(a.Descriptors - spareDescriptors - descriptorsPerWorker*a.Cores)
	}
	ports := func(a *state.Agent) float64 { return portsPerHost / agentsOnHost[a.Host] }
	check(d.sessionsPerSecond, "sessions a second", "cores", sessions)
	check(d.clients, "clients", "cores", clients)
	check(d.connections, "per_client connections", "limits on open files (ulimit -n)", files)
	check(d.connections, "per_client connections", "ports, in Linux's default range,", ports)
	return found
}

// fleetWarnings warns if the live agents are too few for a program.
func fleetWarnings(prog *program.Program, agents []*state.Agent, b state.Backend) (warnings hcl.Diagnostics) {
	agents = slices.DeleteFunc(slices.Clone(agents), func(a *state.Agent) bool { return a.Leaving || a.Refused != "" })
	if len(agents) == 0 {
		return warnings.Append(&hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "No agents",
			Detail: termfmt.Safe(fmt.Sprintf("No agent is ready in %s, and nothing runs without one. "+
				"Start some with `simload agent %s`.", b, workspace.BackendFlags(b))),
		})
	}
	if found := peakDemand(prog).shortages(agents); len(found) > 0 {
		return warnings.Append(&hcl.Diagnostic{
			Severity: hcl.DiagWarning, Summary: "Too few agents for this load",
			Detail: strings.Join(found, " ") + " Add agents on more machines, or ask for less.",
		})
	}
	return nil
}

// checkAgainstStore fails if the store is unsafe to apply to. Otherwise it adds to the plan what depends on the
// workspace as a whole: the Prometheus address, the heartbeat timeout, warnings about the agents, and the owner.
func checkAgainstStore(ctx context.Context, w *workspace.Workspace, p *Plan, stored *state.Records) (err error) {
	if err := w.CheckDamage(); err != nil {
		return err
	}
	if err := w.CheckBackendChange(ctx, p.Lineage); err != nil {
		return err
	}
	if err := w.CheckLedgersIntact(p.Loaded.Program.Pools, p.Lineage, p.Serial); err != nil {
		return err
	}
	p.Prometheus = PrometheusAddress{stored.Workspace.Prometheus, p.Loaded.Config.PrometheusAddress()}
	if err := w.CheckPorts(ctx, p.Loaded.Program.Dependencies, p.Prometheus.Planned); err != nil {
		return err
	}
	agents := []*state.Agent{{Cores: runtime.GOMAXPROCS(0), Descriptors: agent.Descriptors()}}
	if w.Backend.Shared() {
		agents = slices.Collect(maps.Values(stored.Agents))
		oldTimeout := stored.Workspace.Timeout(state.SharedStore)
		if p.Serial > 0 && oldTimeout != cmp.Or(w.Backend.HeartbeatTimeout, state.SharedTimeout) {
			p.OldHeartbeatTimeout = oldTimeout
		}
	}
	p.Warnings.Diagnostics = slices.Concat(p.Warnings.Diagnostics, fleetWarnings(p.Loaded.Program, agents, w.Backend))
	p.OtherOwner, err = findOtherOwner(ctx, w, p.Loaded, stored.Workspace.Owner)
	return err
}
