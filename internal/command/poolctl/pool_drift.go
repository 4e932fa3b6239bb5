package poolctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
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

// Drift is how the working folder's files differ from a pool as it was applied. Its checks always run as applied.
type Drift struct {
	Pool string
	// Unusable says why the files could not be compared, or is empty.
	Unusable string
	// Differences name what differs, such as "its items" or "provider.http".
	Differences []string
	// Requests is set if the checks would send other requests, or send them elsewhere.
	Requests bool
}

// Refusal is nil unless the files differ.
func (d Drift) Refusal() error {
	if len(d.Differences) == 0 {
		return nil
	}
	return fmt.Errorf("the files differ from pool.%s as it was applied, in %s; "+
		"run `simload apply -target pool.%[1]s` first, "+
		"or add -as-applied to use the items, checks and targets that were applied",
		d.Pool, strings.Join(d.Differences, ", "))
}

// Notice is for a command that goes on. It is empty if the files agree with what was applied.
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

// Drift compares the files, given the variables that were applied, with an applied pool.
func FindDrift(ctx context.Context, w *workspace.Workspace, name string) (Drift, error) {
	var sources *store.Sources
	var applied planner.Pool
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		spec, known := stored.Workspace.Pools[name]
		if !known {
			return nil // the command itself says so
		}
		if sources, err = s.Sources(ctx, spec.Config); err != nil || sameFiles(sources) {
			sources = nil
			return err
		}
		applied, err = (&plan.AppliedReader{Store: s}).Pool(ctx, name, spec.Applied, true)
		return err
	})
	drift := Drift{Pool: name}
	if err != nil || sources == nil {
		return drift, explainNoStore(err)
	}
	if configs, _ := filepath.Glob("*.sim.hcl"); len(configs) == 0 {
		drift.Unusable = "this folder has no configuration"
		return drift, nil
	}
	l, err := loadAsApplied(ctx, w, sources)
	if err != nil {
		drift.Unusable = "the files have errors, which `simload validate` shows"
		return drift, ctx.Err()
	}
	files := l.Desired()
	if wanted, declared := files.Pools[name]; declared {
		drift.Differences, drift.Requests = poolDifferences(applied, wanted)
	} else {
		drift.Differences = []string{"that they do not declare it"}
	}
	return drift, nil
}

// loadAsApplied loads the files with the variables that were applied. If
// those no longer fit, what depends on a missing one counts as different.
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

// sameFiles reports whether the working folder and the environment's variables are, byte for byte, what was applied.
func sameFiles(applied *store.Sources) bool {
	for _, in := range config.EnvironmentInputs() {
		stray := store.Input{Name: in.Name, FromEnv: true, Undeclared: true}
		if !slices.Contains(applied.Inputs, store.NewInput(in)) && !slices.Contains(applied.Inputs, stray) {
			return false
		}
	}
	present := config.Recorder{Sources: &store.Sources{Files: map[string][]byte{}, Globs: map[string][]string{}}}
	for pattern, matches := range applied.Globs {
		if now, err := present.Glob(pattern); err != nil || !slices.Equal(now, matches) {
			return false
		}
	}
	for name, data := range applied.Files {
		if !fileio.IsRegular(name) {
			return false
		}
		if now, err := present.ReadFile(name); err != nil || !bytes.Equal(now, data) {
			return false
		}
	}
	return true
}

// StaleChecksNotice is for commands that have items checked and are never refused. It is empty unless
// an open pool has checks and the files are not those that it was applied from. It evaluates no file.
func StaleChecksNotice(ctx context.Context, w *workspace.Workspace) string {
	var stale []string
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (failure error) {
		stale = nil
		same := map[string]bool{}
		for name, spec := range stored.Workspace.Pools {
			if spec.Closed() && stored.Pool(name).Counts.Dirty == 0 {
				continue
			}
			checks, err := (&plan.AppliedReader{Store: s}).Pool(ctx, name, spec.Checks, true)
			if err != nil || !slices.ContainsFunc(checks.Settings, isCheck) {
				continue
			}
			if _, compared := same[spec.Config]; !compared {
				sources, err := s.Sources(ctx, spec.Config)
				same[spec.Config] = err == nil && sameFiles(sources)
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
