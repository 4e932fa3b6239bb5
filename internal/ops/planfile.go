package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/planner"
)

const planFormatVersion = 1

// planFile is a saved plan. It carries its configuration, variables included,
// and so holds secrets in clear.
type planFile struct {
	FormatVersion int `json:"simload_plan_format_version"`
	// Sources is null in a plan to destroy.
	Sources *store.Sources `json:"sources"`
	// Backend names the files of credentials, and does not hold them.
	Backend model.Backend `json:"backend,omitzero"`
	Scope
	Lineage string           `json:"lineage"`
	Serial  int64            `json:"serial"`
	Changes []planner.Change `json:"changes"`
}

// Save writes the plan to a file that only its owner can read.
func (p *Plan) Save(name string) error {
	file := planFile{FormatVersion: planFormatVersion, Backend: p.Backend, Lineage: p.lineage, Serial: p.serial, Changes: p.Changes}
	file.Scope = Scope{p.desired.Only, p.desired.Replace}
	if p.loaded != nil {
		file.Sources = p.loaded.sources
	}
	data, err := json.Marshal(file)
	if err == nil {
		err = replaceFile(name, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the plan to %s: %w", name, err)
	}
	return nil
}

// OpenPlan reads a saved plan, and refuses it if it is stale.
func (w *Workspace) OpenPlan(ctx context.Context, name string) (*Plan, error) {
	data, err := readFileUpTo(name, maxPlanBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the saved plan: %w", err)
	}
	var file planFile
	switch err := json.Unmarshal(data, &file); {
	case file.FormatVersion > planFormatVersion:
		return nil, fmt.Errorf("%s has format version %d, and this simload reads up to %d: upgrade simload", name, file.FormatVersion, planFormatVersion)
	case err != nil || file.FormatVersion < 1:
		return nil, fmt.Errorf("%s is not a saved plan, or is damaged; make one with `simload plan -out=FILE`", name)
	}
	if err := w.use(file.Backend); err != nil {
		return nil, err
	}
	// Another address may lead to the same store, which its lineage then shows.
	if moved := !w.backend.SameAs(file.Backend); moved && (file.Lineage == "" || w.backend.Workspace != file.Backend.Workspace) {
		return nil, fmt.Errorf("%s was planned for %s, but the flags or the environment name %s; leave them out, or plan again", name, file.Backend, w.backend)
	}
	var l *loaded
	if file.Sources != nil {
		cfg, diags := file.Sources.Load()
		binaries, problems := w.planned(cfg, file.Sources.Providers)
		if l, err = w.check(ctx, &loaded{sources: file.Sources, config: cfg, binaries: binaries}, diags, problems); err != nil {
			return nil, err
		}
	}
	p, err := w.plan(ctx, l, file.Scope, l != nil)
	if err != nil {
		return nil, err
	}
	return p, staleness(p.lineage == file.Lineage && p.serial == file.Serial, file.Changes, p.Changes)
}

func staleness(sameSerial bool, planned, now []planner.Change) error {
	switch {
	case !sameSerial:
		return fmt.Errorf("%w: there has been another apply, a destroy or a halt since it was made; plan again", ErrStale)
	case !slices.Equal(planned, now):
		return fmt.Errorf("%w: a run has ended since it was made; plan again", ErrStale)
	}
	return nil
}
