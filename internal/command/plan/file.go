package plan

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

const planFormatVersion = 1

// maxPlanBytes has room for a few data files, which a saved plan holds as base64.
const maxPlanBytes = 1 << 30

// FileFormat is the format of `plan -out`.
var FileFormat = outfile.Format{
	Flag: "out", Description: "a saved plan", Signature: `\s*\{\s*"simload_plan_format_version"\s*:`, NoStdout: true,
}

// planEnvelope is the outer JSON object of a saved plan. Its checksum ensures that the reviewed load is what is
// applied.
type planEnvelope struct {
	FormatVersion int `json:"simload_plan_format_version"`
	// SHA256 is the checksum of Plan without white space.
	SHA256 string          `json:"sha256,omitempty"`
	Plan   json.RawMessage `json:"plan,omitempty"`
	// Sealed replaces SHA256 and Plan if the plan holds a secret. It is encrypted with age, which checks integrity.
	Sealed []byte `json:"sealed,omitempty"`
}

func checksum(content []byte) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, content) // what is not JSON fails when it is decoded
	return fmt.Sprintf("%x", sha256.Sum256(compact.Bytes()))
}

// planFile is the content of a saved plan. It includes the configuration and its variables.
type planFile struct {
	// Sources is null in a plan to destroy.
	Sources *store.Sources `json:"sources"`
	workspace.StoredBackend
	Scope
	Lineage string           `json:"lineage"`
	Serial  int64            `json:"serial"`
	Changes []planner.Change `json:"changes"`
	// EnvChanges names, by block address, the env() variables whose values changed. It never has the values.
	EnvChanges map[string][]string `json:"env_changes,omitempty"`
}

// Save writes a plan to a file that only its owner can read.
func Save(w *workspace.Workspace, p *Plan, name string) error {
	file := planFile{StoredBackend: w.SealBackend(p.Backend), Lineage: p.Lineage, Serial: p.Serial, Changes: p.Changes}
	file.Scope = Scope{p.Desired.Only, p.Desired.Replace}
	file.EnvChanges = p.Desired.EnvChanges
	if p.Loaded != nil {
		file.Sources = p.Loaded.Sources
	}
	data, err := encodePlan(w, file, p.Loaded != nil && p.Loaded.HasSecrets)
	if err == nil {
		err = fileio.Replace(name, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the plan to %s: %w", name, err)
	}
	return nil
}

func encodePlan(w *workspace.Workspace, file planFile, secret bool) ([]byte, error) {
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	if !secret {
		return json.Marshal(planEnvelope{FormatVersion: planFormatVersion, SHA256: checksum(data), Plan: data})
	}
	keys, err := w.EnsureKey()
	if err != nil {
		return nil, err
	}
	sealed, err := keys.Seal(data)
	if err != nil {
		return nil, err
	}
	return json.Marshal(planEnvelope{FormatVersion: planFormatVersion, Sealed: sealed})
}

func readPlan(w *workspace.Workspace, name string) (file planFile, err error) {
	data, err := fileio.ReadFileUpTo(name, maxPlanBytes)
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
		envelope.Plan, err = w.Keys.Open(envelope.Sealed)
		intact = err == nil
	}
	if keyring.IsKeyError(err) {
		return file, fmt.Errorf("%s is sealed, and %w", name, err)
	}
	err = json.Unmarshal(envelope.Plan, &file)
	if err != nil || !intact || envelope.FormatVersion < 1 {
		return file,
			fmt.Errorf("%s is not a saved plan, or has been changed or cut short; make one with `simload plan -out=FILE`", name)
	}
	file.Backend = w.UnsealBackend(file.StoredBackend)
	return file, nil
}

// Open reads a saved plan, and refuses it if it is stale.
func Open(ctx context.Context, w *workspace.Workspace, name string) (*Plan, error) {
	file, err := readPlan(w, name)
	if err != nil {
		return nil, err
	}
	if o, planned := w.Override, workspace.NameOf(file.Backend); o.Workspace != "" && o.Workspace != planned {
		return nil, fmt.Errorf("%s was planned for workspace %s, but %s names %s; apply it with -workspace %[2]s, "+
			"or plan again", name, planned, o.NamedBy, o.Workspace)
	}
	if err := w.UseBackend(file.Backend); err != nil {
		return nil, err
	}
	// Another URL may lead to the same store. The lineage, the workspace record's random ID, is compared below.
	mayBeSame := file.Lineage != "" && w.Backend.Workspace == file.Backend.Workspace
	if !w.Backend.SameAs(file.Backend) && !mayBeSame {
		return nil, fmt.Errorf("%s was planned for %s, but the flags or the environment name %s; "+
			"leave them out, or plan again", name, file.Backend, w.Backend)
	}
	var l *config.Loaded
	if file.Sources != nil {
		planned := file.Sources.Destinations
		if l, err = w.Loader().LoadSaved(ctx, file.Sources); err != nil {
			return nil, err
		}
		// In a cluster, env() reads each agent's own environment.
		movedProvider := program.ChangedDestination(l.Program.Providers, planned, l.Sources.Destinations)
		if movedProvider != "" && !w.Backend.Shared() {
			return nil, fmt.Errorf("%w: in this environment, env() gives provider.%s another host than it had in the "+
				"plan; apply it with the same values, or plan again", ErrStale, movedProvider)
		}
	}
	p, err := MakeFrom(ctx, w, l, file.Scope, l != nil)
	if err != nil {
		return nil, err
	}
	sameSerial := p.Lineage == file.Lineage && p.Serial == file.Serial
	if err := checkEnvChanges(file.EnvChanges, p.Desired.EnvChanges); err != nil && sameSerial {
		return p, err
	}
	return p, CheckStale(sameSerial, file.Changes, p.Changes)
}

// checkEnvChanges rejects a saved plan if the env() variables that it would change now differ from those it showed.
func checkEnvChanges(planned, now map[string][]string) error {
	var names []string
	for _, address := range slices.AppendSeq(slices.Collect(maps.Keys(planned)), maps.Keys(now)) {
		for _, name := range slices.Concat(planned[address], now[address]) {
			if slices.Contains(planned[address], name) != slices.Contains(now[address], name) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return fmt.Errorf("%w: it was made with another value of %s in the environment, or with another agent running; "+
		"apply it with the same values, or plan again", ErrStale, strings.Join(slices.Compact(names), ", "))
}
