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

// Sources is all that loading a configuration read, so that an agent or a saved
// plan can load the same one without the files. It is an hclspec.FS.
type Sources struct {
	Files  map[string][]byte   `json:"files"`
	Globs  map[string][]string `json:"globs"`
	Inputs []Input             `json:"inputs,omitempty"`
	// Providers holds the checksum of each outside provider's binary, by name.
	Providers map[string]string `json:"providers,omitempty"`
	// Platform is the GOOS/GOARCH of those binaries.
	Platform string `json:"platform,omitempty"`
	// EnvironmentID tells these sources from the same files with other values of env(), which an agent
	// holds in memory. It is random, and empty until an agent has been given two sets of values.
	EnvironmentID string `json:"environment_id,omitempty"`
	// Destinations are the program's, in the environment that it was planned in.
	Destinations map[string]string `json:"destinations,omitempty"`
}

// Input is an hclspec.Input as it is stored.
type Input struct {
	Name    string `json:"name,omitempty"`
	Text    string `json:"text,omitempty"`
	File    string `json:"file,omitempty"`
	FromEnv bool   `json:"from_env,omitempty"`
	// Undeclared marks one from the environment that names no variable. Its text is not stored.
	Undeclared bool `json:"stray,omitempty"`
}

// NewInput returns an input as it is stored.
func NewInput(in hclspec.Input) Input {
	return Input{Name: in.Name, Text: in.Text, File: in.File, FromEnv: in.FromEnv}
}

// DeclaredInputs returns the inputs as they were given, less the stray ones.
func (s *Sources) DeclaredInputs() (inputs []hclspec.Input) {
	for _, in := range s.Inputs {
		if !in.Undeclared {
			inputs = append(inputs, hclspec.Input{Name: in.Name, Text: in.Text, File: in.File, FromEnv: in.FromEnv})
		}
	}
	return inputs
}

// ReadFile returns a file that was read.
func (s *Sources) ReadFile(name string) ([]byte, error) {
	if data, ok := s.Files[name]; ok {
		return data, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

// Glob returns what a pattern matched.
func (s *Sources) Glob(pattern string) ([]string, error) { return s.Globs[pattern], nil }

// Load loads the configuration again.
func (s *Sources) Load() (*hclspec.Config, hcl.Diagnostics) {
	return hclspec.Load(s, hclspec.Options{Inputs: s.DeclaredInputs()})
}

// publicSources is what anyone can read of sources that are sealed.
type publicSources struct {
	Providers map[string]string  `json:"providers,omitempty"`
	Overview  *overview.Overview `json:"overview,omitempty"`
}

// Public returns what is stored in clear beside the sources, if they are sealed. The overview may be nil.
func (s *Sources) Public(o *overview.Overview) ([]byte, error) {
	return json.Marshal(publicSources{s.Providers, o})
}

// PutSources stores a configuration and returns its digest. With an overview, which
// is given for one that holds secrets, it is sealed.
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
	data, err := s.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	sources := new(Sources)
	return sources, json.Unmarshal(data, sources)
}

// Overview fetches what stands for a sealed configuration where there is no key. It is empty for any other.
func (s *Store) Overview(ctx context.Context, digest string) (*overview.Overview, error) {
	public, err := s.publicSources(ctx, digest)
	return cmp.Or(public.Overview, new(overview.Overview)), err
}

func (s *Store) publicSources(ctx context.Context, digest string) (public publicSources, err error) {
	data, err := s.PublicBlob(ctx, digest)
	_ = json.Unmarshal(data, &public) // a blob of another kind has neither field
	return public, err
}

// PutBinary stores an outside provider's binary, unless it is there. The checksum
// is its SHA-256 in hexadecimal, with or without "sha256:" before it.
func (s *Store) PutBinary(ctx context.Context, checksum string, binary io.Reader) error {
	digest := digestOf(checksum)
	if err := s.putIfAbsent(ctx, "binary/"+digest, nil, binary, &digest); err != nil {
		return fmt.Errorf("storing a provider's binary: %w", err)
	}
	return nil
}

func digestOf(checksum string) string { return strings.TrimPrefix(checksum, "sha256:") }

// Binary fetches what PutBinary stored. Reading it fails at the end if it is damaged.
func (s *Store) Binary(ctx context.Context, checksum string) (io.ReadCloser, error) {
	o, err := s.findObject(ctx, "binary/"+digestOf(checksum))
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, fmt.Errorf("the store has no provider binary with the checksum %s: apply again", checksum)
	} else if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(s.copyObject(ctx, writer, o)) }()
	return reader, nil
}
