package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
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
	info, err := s.objects.GetInfo(ctx, "blob/"+digest)
	if errors.Is(err, jetstream.ErrObjectNotFound) || err == nil && time.Since(info.ModTime) > blobRenewal {
		_, err = s.objects.PutBytes(ctx, "blob/"+digest, data)
	}
	return digest, err
}

// Blob fetches data by its digest.
func (s *Store) Blob(ctx context.Context, digest string) ([]byte, error) {
	data, err := s.object(ctx, "blob/"+digest)
	if err != nil {
		return nil, fmt.Errorf("reading what was applied: %w", err)
	}
	return data, nil
}

// object reads an object. Putting one removes its earlier content from under a
// reader, which then starts over.
func (s *Store) object(ctx context.Context, name string) ([]byte, error) {
	for read, failure := "", error(nil); ; {
		info, err := s.objects.GetInfo(ctx, name)
		if err != nil {
			return nil, err
		}
		if failure != nil && info.NUID == read {
			return nil, failure
		}
		data, err := s.objects.GetBytes(ctx, name)
		if err == nil {
			return data, nil
		}
		read, failure = info.NUID, err
	}
}
