package ops

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

const planFormatVersion = 1

// planEnvelope is a saved plan's file. One changed byte could make it another
// valid configuration, and so other load than was reviewed; hence the checksum.
type planEnvelope struct {
	FormatVersion int `json:"simload_plan_format_version"`
	// SHA256 is that of Plan without white space.
	SHA256 string          `json:"sha256,omitempty"`
	Plan   json.RawMessage `json:"plan,omitempty"`
	// Sealed takes the place of both if the plan holds a secret. It is an age file, which shows any change by itself.
	Sealed []byte `json:"sealed,omitempty"`
}

func checksum(plan []byte) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, plan) // what is not JSON fails when it is decoded
	return fmt.Sprintf("%x", sha256.Sum256(compact.Bytes()))
}

// planFile is a saved plan. It carries its configuration, variables included.
type planFile struct {
	// Sources is null in a plan to destroy.
	Sources *store.Sources `json:"sources"`
	storedBackend
	Scope
	Lineage string           `json:"lineage"`
	Serial  int64            `json:"serial"`
	Changes []planner.Change `json:"changes"`
	// EnvChanges has the names of variables, and nothing of their values.
	EnvChanges map[string][]string `json:"env_changes,omitempty"`
}

// SavePlan writes a plan to a file that only its owner can read.
func SavePlan(w *Workspace, p *Plan, name string) error {
	file := planFile{storedBackend: w.storeBackend(p.Backend), Lineage: p.lineage, Serial: p.serial, Changes: p.Changes}
	file.Scope = Scope{p.desired.Only, p.desired.Replace}
	file.EnvChanges = p.desired.EnvChanges
	if p.loaded != nil {
		file.Sources = p.loaded.sources
	}
	data, err := encodePlan(w, file, p.loaded != nil && p.loaded.secret)
	if err == nil {
		err = replaceFile(name, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the plan to %s: %w", name, err)
	}
	return nil
}

func encodePlan(w *Workspace, file planFile, secret bool) ([]byte, error) {
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	if !secret {
		return json.Marshal(planEnvelope{FormatVersion: planFormatVersion, SHA256: checksum(data), Plan: data})
	}
	keys, err := w.ensureKey()
	if err != nil {
		return nil, err
	}
	sealed, err := keys.Seal(data)
	if err != nil {
		return nil, err
	}
	return json.Marshal(planEnvelope{FormatVersion: planFormatVersion, Sealed: sealed})
}

func readPlan(w *Workspace, name string) (file planFile, err error) {
	data, err := ReadFileUpTo(name, maxPlanBytes)
	if err != nil {
		return file, fmt.Errorf("reading the saved plan: %w", err)
	}
	var envelope planEnvelope
	err = json.Unmarshal(data, &envelope)
	if err := state.CheckFormat(name, envelope.FormatVersion, planFormatVersion); err != nil {
		return file, err
	}
	intact := err == nil && envelope.SHA256 == checksum(envelope.Plan)
	if err == nil && len(envelope.Sealed) > 0 {
		envelope.Plan, err = w.keys.Open(envelope.Sealed)
		intact = err == nil
	}
	if keyring.IsKeyError(err) {
		return file, fmt.Errorf("%s is sealed, and %w", name, err)
	}
	if !intact || envelope.FormatVersion < 1 || json.Unmarshal(envelope.Plan, &file) != nil {
		return file, fmt.Errorf("%s is not a saved plan, or has been changed or cut short; make one with `simload plan -out=FILE`", name)
	}
	file.Backend = w.openBackend(file.storedBackend)
	return file, nil
}

// OpenPlan reads a saved plan, and refuses it if it is stale.
func OpenPlan(ctx context.Context, w *Workspace, name string) (*Plan, error) {
	file, err := readPlan(w, name)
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
		binaries, problems := w.Loader().planned(cfg, file.Sources.Providers)
		if l, err = w.Loader().check(ctx, &loaded{sources: file.Sources, config: cfg, binaries: binaries}, diags, problems); err != nil {
			return nil, err
		}
		// In a cluster, env() reads each agent's own environment.
		if moved := program.ChangedDestination(l.program.Providers, planned, l.sources.Destinations); moved != "" && !w.backend.Shared() {
			return nil, fmt.Errorf("%w: in this environment, env() gives provider.%s another host than it had in the "+
				"plan; apply it with the same values, or plan again", errStale, moved)
		}
	}
	p, err := planLoaded(ctx, w, l, file.Scope, l != nil)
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

// maxPlanBytes has room for a few data files, which a saved plan holds as base64.
const maxPlanBytes = 1 << 30
