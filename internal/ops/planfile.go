package ops

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/planner"
)

const planFormatVersion = 1

// sealedPlan is a saved plan's file. One changed byte could make it another
// valid configuration, and so other load than was reviewed; hence the checksum.
type sealedPlan struct {
	FormatVersion int `json:"simload_plan_format_version"`
	// SHA256 is that of Plan without white space.
	SHA256 string          `json:"sha256"`
	Plan   json.RawMessage `json:"plan"`
}

func checksum(plan []byte) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, plan) // what is not JSON fails when it is decoded
	return fmt.Sprintf("%x", sha256.Sum256(compact.Bytes()))
}

// planFile is a saved plan. It carries its configuration, variables included,
// and so holds secrets in clear.
type planFile struct {
	// Sources is null in a plan to destroy.
	Sources *store.Sources `json:"sources"`
	// Backend names the files of credentials, and holds any that are in its URLs.
	Backend model.Backend `json:"backend,omitzero"`
	Scope
	Lineage string           `json:"lineage"`
	Serial  int64            `json:"serial"`
	Changes []planner.Change `json:"changes"`
	// EnvChanges has the names of variables, and nothing of their values.
	EnvChanges map[string][]string `json:"env_changes,omitempty"`
}

// Save writes the plan to a file that only its owner can read.
func (p *Plan) Save(name string) error {
	file := planFile{Backend: p.Backend, Lineage: p.lineage, Serial: p.serial, Changes: p.Changes}
	file.Scope = Scope{p.desired.Only, p.desired.Replace}
	file.EnvChanges = p.desired.EnvChanges
	if p.loaded != nil {
		file.Sources = p.loaded.sources
	}
	data, err := json.Marshal(file)
	if err == nil {
		data, err = json.Marshal(sealedPlan{planFormatVersion, checksum(data), data})
	}
	if err == nil {
		err = replaceFile(name, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the plan to %s: %w", name, err)
	}
	return nil
}

func readPlan(name string) (file planFile, err error) {
	data, err := ReadFileUpTo(name, maxPlanBytes)
	if err != nil {
		return file, fmt.Errorf("reading the saved plan: %w", err)
	}
	var sealed sealedPlan
	err = json.Unmarshal(data, &sealed)
	if err := model.CheckFormat(name, sealed.FormatVersion, planFormatVersion); err != nil {
		return file, err
	}
	if err != nil || sealed.FormatVersion < 1 || sealed.SHA256 != checksum(sealed.Plan) || json.Unmarshal(sealed.Plan, &file) != nil {
		return file, fmt.Errorf("%s is not a saved plan, or has been changed or cut short; make one with `simload plan -out=FILE`", name)
	}
	return file, nil
}

// OpenPlan reads a saved plan, and refuses it if it is stale.
func (w *Workspace) OpenPlan(ctx context.Context, name string) (*Plan, error) {
	file, err := readPlan(name)
	if err != nil {
		return nil, err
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
		planned := file.Sources.Destinations
		cfg, diags := file.Sources.Load()
		binaries, problems := w.planned(cfg, file.Sources.Providers)
		if l, err = w.check(ctx, &loaded{sources: file.Sources, config: cfg, binaries: binaries}, diags, problems); err != nil {
			return nil, err
		}
		// In a cluster, env() reads each agent's own environment.
		if moved := compile.Moved(l.program.Providers, planned, l.sources.Destinations); moved != "" && !w.backend.Shared() {
			return nil, fmt.Errorf("%w: in this environment, env() gives provider.%s another host than it had in the "+
				"plan; apply it with the same values, or plan again", errStale, moved)
		}
	}
	p, err := w.plan(ctx, l, file.Scope, l != nil)
	if err != nil {
		return nil, err
	}
	sameSerial := p.lineage == file.Lineage && p.serial == file.Serial
	if err := checkEnvChanges(file.EnvChanges, p.desired.EnvChanges); err != nil && sameSerial {
		return p, err
	}
	return p, staleness(sameSerial, file.Changes, p.Changes)
}

func staleness(sameSerial bool, planned, now []planner.Change) error {
	switch {
	case !sameSerial:
		return fmt.Errorf("%w: there has been another apply, a destroy or a halt since it was made; plan again", errStale)
	case !slices.Equal(planned, now):
		return fmt.Errorf("%w: a run has ended since it was made; plan again", errStale)
	}
	return nil
}
