package plan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// compareTimeout bounds the check of a destroy's variables, which must not keep load running.
const compareTimeout = 10 * time.Second

// OtherTargetsError says that the variables of a destroy point at other targets than the running ones.
type OtherTargetsError struct {
	Moves []planner.Move
	// Environment names the SIMLOAD_VAR_ variables that a command must also go without, to stop the load.
	Environment []string
}

func (e *OtherTargetsError) Error() string {
	lines := []string{"nothing was destroyed, since the variables point at other targets than the running ones:"}
	for _, m := range e.Moves {
		lines = append(lines, fmt.Sprintf("  %s sends to %s, and the variables point at %s", m.Address,
			strings.Join(m.From, ", "), strings.Join(m.To, ", ")))
	}
	return strings.Join(lines, "\n")
}

// MakeDestroy plans to end all load, or only the simulations in only. It needs no variables, and fails with an
// OtherTargetsError if it is given some that point elsewhere. If they cannot be compared, the plan has a warning.
func MakeDestroy(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, only []string) (*Plan, error) {
	w.Inputs = inputs
	p, err := MakeFrom(ctx, w, nil, Scope{Only: only}, false /* withForecast */)
	inEnvironment := slices.ContainsFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, config.VariablePrefix)
	})
	if err != nil || p.Empty() || len(inputs) == 0 && !inEnvironment {
		return p, err
	}
	refusal, err := compareInTime(ctx, w, inputs, only)
	if refusal != nil {
		return nil, refusal
	}
	if err != nil && len(inputs) > 0 {
		p.Warnings.Diagnostics = hcl.Diagnostics{{
			Severity: hcl.DiagWarning, Summary: "The variables were not checked",
			Detail: "This stops the load that is running, whichever targets they point at. " +
				workspace.NameInCommands(reasonNotCompared(err), w.NameForMessages()),
		}}
	}
	return p, nil
}

func reasonNotCompared(err error) string {
	if _, isInvalid := errors.AsType[*config.Diagnostics](err); isInvalid {
		return "The files or the variables have errors, which `simload validate` shows."
	}
	return "They cannot be compared with what was applied: " + strings.SplitN(err.Error(), "\n", 2)[0]
}

// compareInTime is compareTargets, but gives up after compareTimeout, even if a file cannot be read to its end.
func compareInTime(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input,
	only []string) (*OtherTargetsError, error) {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	type result struct {
		refusal *OtherTargetsError
		err     error
	}
	done := make(chan result, 1)
	go func() {
		refusal, err := compareTargets(ctx, w, inputs, only)
		done <- result{refusal, err}
	}()
	select {
	case r := <-done:
		return r.refusal, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// compareTargets returns nil unless the files, with these variables, would move live load to other targets.
func compareTargets(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input,
	only []string) (*OtherTargetsError, error) {
	var current planner.Current
	var applied []store.Input
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		if current, err = Describe(ctx, s, stored); err == nil {
			recoverEndpoints(ctx, w, s, stored, current).addTo(current, stored)
			applied = appliedInputs(ctx, s, stored)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	changedEnv := changedEnvironment(applied)
	if len(inputs)+len(changedEnv) == 0 {
		return nil, nil
	}
	l, err := w.QuietLoader().Load(ctx, inputs, true /* allowUnset */)
	if err != nil {
		return nil, err
	}
	moves := liveMoves(w, l, current, only)
	if len(moves) == 0 || len(inputs) == 0 && !environmentDecides(ctx, w, l, current, only) {
		return nil, nil
	}
	return &OtherTargetsError{Moves: moves, Environment: changedEnv}, nil
}

// changedEnvironment names the SIMLOAD_VAR_ variables that no apply had with the same value.
func changedEnvironment(applied []store.Input) (names []string) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, text, _ := strings.Cut(entry, "=")
		variable, isVariable := strings.CutPrefix(name, config.VariablePrefix)
		if isVariable && !slices.ContainsFunc(applied, func(in store.Input) bool {
			return in.FromEnv && in.Name == variable && (in.Text == text || in.Undeclared)
		}) {
			names = append(names, name)
		}
	}
	return names
}

// appliedInputs returns the variables that the latest runs, the schedules and the pools were applied with.
func appliedInputs(ctx context.Context, s *store.Store, stored *state.Records) (inputs []store.Input) {
	var digests []string
	for _, spec := range status.LatestSpecs(stored.Workspace) {
		digests = append(digests, spec.Config)
	}
	for _, schedule := range stored.Workspace.Schedules {
		digests = append(digests, schedule.Spec.Config)
	}
	for _, spec := range stored.Workspace.Pools {
		digests = append(digests, spec.Config)
	}
	slices.Sort(digests)
	for _, digest := range slices.Compact(digests) {
		if sources, err := s.Sources(ctx, digest); err == nil {
			inputs = append(inputs, sources.Inputs...)
		}
	}
	return inputs
}

func liveMoves(w *workspace.Workspace, l *config.Loaded, current planner.Current, only []string) []planner.Move {
	desired := l.Desired()
	desired.Only = only
	l.AddEndpoints(desired, w.Backend.Shared())
	moves := planner.Diff(desired, current, time.Now()).Moves
	return slices.DeleteFunc(moves, func(m planner.Move) bool { return !m.LeavesLiveTarget() })
}

// environmentDecides reports whether the SIMLOAD_VAR_ variables choose the targets. If the files point at the same
// ones without them, they are only what the shell happens to have.
func environmentDecides(ctx context.Context, w *workspace.Workspace, l *config.Loaded, current planner.Current,
	only []string) bool {
	sources := *l.Sources
	sources.Inputs = nil
	without, err := w.QuietLoader().LoadSaved(ctx, &sources)
	if _, isInvalid := errors.AsType[*config.Diagnostics](err); err != nil {
		return isInvalid // a variable has no value without them
	}
	return !reflect.DeepEqual(liveMoves(w, l, current, only), liveMoves(w, without, current, only))
}
