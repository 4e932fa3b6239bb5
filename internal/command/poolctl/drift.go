package poolctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// Drift is how the working folder's files differ from an applied pool. It matters because
// a pool's checks always run as they were applied, whatever the files say now.
type Drift struct {
	Pool string
	// Unusable says why the files could not be compared, or is empty.
	Unusable string
	// Differences name what differs, such as "its items" or "provider.http".
	Differences []string
	// Requests is set if the checks would send other requests, or send them elsewhere.
	Requests bool
}

// Refusal returns the error for a command that does not accept drift. It is nil if there is none.
func (d Drift) Refusal() error {
	if len(d.Differences) == 0 {
		return nil
	}
	return fmt.Errorf("the files differ from pool.%s as it was applied, in %s; "+
		"run `simload apply -target pool.%[1]s` first, "+
		"or add -as-applied to use the items, checks and targets that were applied",
		d.Pool, strings.Join(d.Differences, ", "))
}

// Notice returns the message for a command that continues despite drift. It is empty if there is none.
func (d Drift) Notice() string {
	switch {
	case d.Unusable != "":
		return fmt.Sprintf("Using pool.%s as it was last applied, since %s.", d.Pool, d.Unusable)
	case len(d.Differences) > 0:
		return fmt.Sprintf("Using pool.%s as it was last applied. The files differ in %s.",
			d.Pool, strings.Join(d.Differences, ", "))
	}
	return ""
}

// FindDrift compares an applied pool with the files, which it evaluates with the variables that were applied.
func FindDrift(ctx context.Context, w *workspace.Workspace, name string) (Drift, error) {
	var sources *store.Sources
	var applied planner.Pool
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		spec, known := stored.Workspace.Pools[name]
		if !known {
			return nil // the command itself reports an unknown pool
		}
		sources, err = s.Sources(ctx, spec.Config)
		if err != nil || config.MatchesFolder(sources) {
			sources = nil
			return err
		}
		applied, err = plan.ReadPool(ctx, s, name, spec.Applied)
		return err
	})
	drift := Drift{Pool: name}
	if err != nil || sources == nil {
		return drift, explainNoStore(err)
	}
	if !config.Exists() {
		drift.Unusable = "this folder has no configuration"
		return drift, nil
	}
	l, err := loadAsApplied(ctx, w, sources)
	if err != nil {
		drift.Unusable = "the files have errors, which `simload validate` shows"
		return drift, ctx.Err()
	}
	if wanted, declared := l.Desired().Pools[name]; declared {
		drift.Differences, drift.Requests = poolDifferences(applied, wanted)
	} else {
		drift.Differences = []string{"that they do not declare it"}
	}
	return drift, nil
}

// loadAsApplied loads the files with the variables that were applied. If those no longer fit the
// files, it leaves variables unset, and whatever depends on them counts as different.
func loadAsApplied(ctx context.Context, w *workspace.Workspace, applied *store.Sources) (*config.Loaded, error) {
	var inputs []hclspec.Input
	for _, in := range applied.DeclaredInputs() {
		_, replaced := os.LookupEnv(config.VariablePrefix + in.Name)
		if in.FromEnv && replaced || in.File != "" && !fileio.IsRegular(in.File) {
			continue
		}
		inputs = append(inputs, in)
	}
	quiet := w.QuietLoader()
	l, err := quiet.Load(ctx, inputs, false)
	if err != nil {
		l, err = quiet.Load(ctx, inputs, true)
	}
	if err != nil && len(inputs) > 0 {
		l, err = quiet.Load(ctx, nil, true)
	}
	return l, err
}

// poolDifferences returns the Differences and Requests of a Drift.
func poolDifferences(applied, wanted planner.Pool) (differences []string, requests bool) {
	if !maps.Equal(itemDigests(applied.Items), itemDigests(wanted.Items)) {
		differences = append(differences, "its items")
	}
	for _, name := range differingSettings(applied.Settings, wanted.Settings) {
		differences = append(differences, name)
		requests = requests || strings.HasPrefix(name, "check.")
	}
	all := maps.Collect(maps.All(applied.Definitions))
	maps.Copy(all, wanted.Definitions)
	for _, address := range slices.Sorted(maps.Keys(all)) {
		if len(differingSettings(applied.Definitions[address], wanted.Definitions[address])) > 0 {
			differences, requests = append(differences, address), true
		}
	}
	return differences, requests
}

func itemDigests(items planner.Items) map[string]string {
	byKey := make(map[string]string, len(items.Keys))
	for i, key := range items.Keys {
		byKey[key] = items.Digests[i]
	}
	return byKey
}

func differingSettings(applied, wanted []planner.Setting) (names []string) {
	for _, s := range slices.Concat(applied, wanted) {
		same := func(other planner.Setting) bool { return other.Name == s.Name && other.Digest == s.Digest }
		if !slices.ContainsFunc(applied, same) || !slices.ContainsFunc(wanted, same) {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// StaleChecksNotice returns a warning for destroy and release, which have items checked but never fail for drift. It
// is empty unless a pool that is open or dirty has checks, and the files have changed since. It evaluates no file.
func StaleChecksNotice(ctx context.Context, w *workspace.Workspace) string {
	var stale []string
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (failure error) {
		stale = nil
		same := map[string]bool{}
		for name, spec := range stored.Workspace.Pools {
			if spec.Closed() && stored.Pool(name).Counts.Dirty == 0 {
				continue
			}
			checks, err := plan.ReadPool(ctx, s, name, spec.Checks)
			if err != nil || !slices.ContainsFunc(checks.Settings, isCheck) {
				continue
			}
			if _, compared := same[spec.Config]; !compared {
				sources, err := s.Sources(ctx, spec.Config)
				same[spec.Config] = err == nil && config.MatchesFolder(sources)
				failure = errors.Join(failure, err)
			}
			if !same[spec.Config] {
				stale = append(stale, "pool."+name)
			}
		}
		return failure
	})
	if err != nil || len(stale) == 0 {
		return ""
	}
	slices.Sort(stale)
	return "The files differ from what was applied. The checks of " + strings.Join(stale, ", ") +
		" run as they were applied, against the targets that were applied."
}

func isCheck(s planner.Setting) bool { return strings.HasPrefix(s.Name, "check.") }
