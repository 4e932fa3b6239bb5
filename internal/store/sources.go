package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/hclspec"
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
	var options hclspec.Options
	for _, in := range s.Inputs {
		options.Inputs = append(options.Inputs, hclspec.Input(in))
	}
	return hclspec.Load(s, options)
}

// PutSources stores a configuration and returns its digest.
func (s *Store) PutSources(ctx context.Context, sources *Sources) (digest string, err error) {
	data, err := json.Marshal(sources)
	if err != nil {
		return "", err
	}
	return s.PutBlob(ctx, data)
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

// PutBlob stores data under its digest, and returns that.
func (s *Store) PutBlob(ctx context.Context, data []byte) (digest string, err error) {
	sum := sha256.Sum256(data)
	digest = hex.EncodeToString(sum[:])
	return digest, s.putByDigest(ctx, "blob/", digest, bytes.NewReader(data))
}

// putByDigest reads the content only if the store lacks it, and otherwise keeps it from expiring.
func (s *Store) putByDigest(ctx context.Context, kind, digest string, content io.Reader) error {
	o, err := s.findObject(ctx, kind+digest)
	if err == nil && time.Since(o.ModTime) > blobRenewal {
		err = s.replaceObject(ctx, o, o)
	}
	if !errors.Is(err, jetstream.ErrObjectNotFound) && !errors.Is(err, errChanged) {
		return err
	}
	err = s.putObject(ctx, kind+digest, content, func(sum []byte) error {
		if got := hex.EncodeToString(sum); got != digest {
			return fmt.Errorf("its SHA-256 checksum is %s, and should be %s", got, digest)
		}
		// Replacing the same content would take it from under those who are reading it.
		if _, err := s.findObject(ctx, kind+digest); err == nil {
			return errStored
		}
		return nil
	})
	if errors.Is(err, errStored) {
		return nil
	}
	return err
}

var errStored = errors.New("another writer has stored the same")

// ErrSourcesLost is what reading a blob fails with when the store does not have it.
var ErrSourcesLost = errors.New("what was applied is missing")

// Blob fetches data by its digest.
func (s *Store) Blob(ctx context.Context, digest string) ([]byte, error) {
	data, err := s.object(ctx, "blob/"+digest)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, fmt.Errorf("the store is damaged: %w (%w); run `simload repair`", ErrSourcesLost, err)
	} else if err != nil {
		return nil, fmt.Errorf("reading what was applied: %w", err)
	}
	return data, nil
}

// PutBinary stores an outside provider's binary, unless it is there. The checksum
// is its SHA-256 in hexadecimal, with or without "sha256:" before it.
func (s *Store) PutBinary(ctx context.Context, checksum string, binary io.Reader) error {
	if err := s.putByDigest(ctx, "binary/", digestOf(checksum), binary); err != nil {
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
