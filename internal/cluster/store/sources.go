package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/overview"
)

// Sources is a snapshot of everything that was read to load a configuration, so that an agent or a saved plan can load
// it again without the files. It implements hclspec.FS.
type Sources struct {
	Files  map[string][]byte   `json:"files"`
	Globs  map[string][]string `json:"globs"`
	Inputs []Input             `json:"inputs,omitempty"`
	// Workspace is the workspace that the files were loaded for. It is empty if the first release stored them.
	Workspace string `json:"workspace,omitempty"`
	// Checkouts holds the folder in Files of each repository that modules come from, by its URL and ref.
	Checkouts map[string]string `json:"checkouts,omitempty"`
	// Providers holds the checksum of each outside provider's binary, by name.
	Providers map[string]string `json:"providers,omitempty"`
	Platform  string            `json:"platform,omitempty"` // the GOOS/GOARCH of those binaries
	// EnvironmentID distinguishes the same files with different env() values, which an agent holds only in memory. It is
	// random, and empty until an agent has been given a second set of values.
	EnvironmentID string `json:"environment_id,omitempty"`
	// Destinations holds a digest of each provider block's hosts, as evaluated where the plan was made.
	Destinations map[string]string `json:"destinations,omitempty"`
	// Sealed says that the store had them encrypted.
	Sealed bool `json:"-"`
}

// Input is the stored form of an hclspec.Input.
type Input struct {
	Name    string `json:"name,omitempty"`
	Text    string `json:"text,omitempty"`
	File    string `json:"file,omitempty"`
	FromEnv bool   `json:"from_env,omitempty"`
	// Undeclared marks an input from the environment that matches no variable. Its text is not stored.
	Undeclared bool `json:"stray,omitempty"` // the key keeps the spelling of stored format 1
}

// NewInput converts an input to its stored form.
func NewInput(in hclspec.Input) Input {
	return Input{Name: in.Name, Text: in.Text, File: in.File, FromEnv: in.FromEnv}
}

// DeclaredInputs returns the inputs, except the Undeclared ones.
func (s *Sources) DeclaredInputs() (inputs []hclspec.Input) {
	for _, in := range s.Inputs {
		if !in.Undeclared {
			inputs = append(inputs, hclspec.Input{Name: in.Name, Text: in.Text, File: in.File, FromEnv: in.FromEnv})
		}
	}
	return inputs
}

// ReadFile returns a file from the snapshot.
func (s *Sources) ReadFile(name string) ([]byte, error) {
	if data, ok := s.Files[name]; ok {
		return data, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

// Glob returns what a pattern matched when the snapshot was made.
func (s *Sources) Glob(pattern string) ([]string, error) { return s.Globs[pattern], nil }

// Load loads the configuration again.
func (s *Sources) Load() (*hclspec.Config, hcl.Diagnostics) {
	checkout := func(r hclspec.Repository) (string, error) { return s.Checkouts[r.String()], nil }
	return hclspec.Load(s, hclspec.Options{Workspace: s.Workspace, Inputs: s.DeclaredInputs(), Checkout: checkout})
}

// publicSources is the part of sealed sources that can be read without a key.
type publicSources struct {
	Providers map[string]string  `json:"providers,omitempty"`
	Overview  *overview.Overview `json:"overview,omitempty"`
}

// Public returns the JSON that is stored in plaintext with sealed sources. The overview may be nil.
func (s *Sources) Public(o *overview.Overview) ([]byte, error) {
	return json.Marshal(publicSources{s.Providers, o})
}

// PutSources stores a configuration and returns its digest. It seals it if given o, a summary without secrets.
func (s *Store) PutSources(ctx context.Context, sources *Sources, o *overview.Overview) (digest string, err error) {
	data, err := json.Marshal(sources)
	if err != nil {
		return "", err
	}
	if o == nil {
		return s.PutBlob(ctx, data)
	}
	public, err := sources.Public(o)
	if err != nil {
		return "", err
	}
	return s.PutSealedBlob(ctx, data, public)
}

// Sources fetches a configuration by its digest.
func (s *Store) Sources(ctx context.Context, digest string) (*Sources, error) {
	data, sealed, err := s.openBlob(ctx, digest)
	if err != nil {
		return nil, err
	}
	sources := &Sources{Sealed: sealed}
	return sources, json.Unmarshal(data, sources)
}

// Overview fetches the public summary of a sealed configuration. It is empty for an unsealed one.
func (s *Store) Overview(ctx context.Context, digest string) (*overview.Overview, error) {
	public, err := s.publicSources(ctx, digest)
	return cmp.Or(public.Overview, new(overview.Overview)), err
}

func (s *Store) publicSources(ctx context.Context, digest string) (public publicSources, err error) {
	data, err := s.PublicBlob(ctx, digest)
	_ = json.Unmarshal(data, &public) // a blob of another kind has neither field
	return public, err
}

// PutBinary stores an outside provider's binary, if it is missing. checksum is its hex SHA-256; see digestOf.
func (s *Store) PutBinary(ctx context.Context, checksum string, binary io.Reader) error {
	digest := digestOf(checksum)
	if err := s.putIfAbsent(ctx, binaryPrefix+digest, nil, binary, &digest); err != nil {
		return fmt.Errorf("storing a provider's binary: %w", err)
	}
	return nil
}

// digestOf removes the optional "sha256:" from a checksum.
func digestOf(checksum string) string { return strings.TrimPrefix(checksum, "sha256:") }

// Binary fetches what PutBinary stored. Reading it fails at the end if it is damaged.
func (s *Store) Binary(ctx context.Context, checksum string) (io.ReadCloser, error) {
	o, err := s.findObject(ctx, binaryPrefix+digestOf(checksum))
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, fmt.Errorf("the store has no provider binary with the checksum %s: apply again", checksum)
	} else if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(s.copyObject(ctx, writer, o)) }()
	return reader, nil
}
