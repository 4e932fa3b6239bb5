// Package install turns what a configuration requires into checked binaries:
// it builds outside providers, locks them, and keeps copies that nothing overwrites.
package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
)

// Options say how to install.
type Options struct {
	// Upgrade accepts a binary or a version other than the locked one.
	Upgrade bool
	// Log is host.Options.Log.
	Log io.Writer
}

// Install puts a provider on the shelf, starts it once, and returns its new entry for the lock.
func (s Cache) Install(ctx context.Context, r hclspec.RequiredProvider, lock Lock, o Options) (Entry, error) {
	locked, _ := lock.Entry(r)
	if r.Path == "" {
		return s.installSource(ctx, r, locked, o)
	}
	b, err := atPath(r)
	if err != nil {
		return Entry{}, err
	}
	if sum := locked.SHA256[platform]; sum != "" && sum != b.Checksum && !o.Upgrade {
		return Entry{}, mismatch(r, b, sum)
	}
	version, err := s.prove(ctx, r, b, o)
	if err != nil {
		return Entry{}, err
	}
	if locked.Version != "" && locked.Version != version && !o.Upgrade {
		return Entry{}, fmt.Errorf("%s is version %q, and %s has %q; run `simload init -upgrade` to accept it", r.Path, version, LockFile, locked.Version)
	}
	sums := maps.Collect(maps.All(locked.SHA256))
	sums[platform] = b.Checksum
	return Entry{Name: r.Name, Version: version, Path: r.Path, SHA256: sums}, nil
}

// prove keeps a binary and asks the copy for its version. The copy is what agents
// run, so a script that needs the files beside it fails here and not under load.
func (s Cache) prove(ctx context.Context, r hclspec.RequiredProvider, b host.Binary, o Options) (version string, err error) {
	kept, err := s.Add(r, b)
	if err != nil {
		return "", err
	}
	p, err := host.Start(ctx, host.Options{Name: r.Name, Binary: kept, Log: o.Log})
	if err != nil {
		return "", err
	}
	defer p.Close()
	return p.Schema().Version, nil
}

// Find returns the binary that the lock has for a provider. It changes nothing.
func (s Cache) Find(r hclspec.RequiredProvider, lock Lock) (host.Binary, error) {
	locked, ok := lock.Entry(r)
	unlocked := fmt.Errorf("%s has no entry for it as it is required here; run `simload init`", LockFile)
	if r.Path == "" {
		if !ok {
			return host.Binary{}, unlocked
		}
		return s.built(r, locked)
	}
	b, err := atPath(r)
	switch sum := locked.SHA256[platform]; {
	case err != nil:
		return b, err
	case !ok:
		return b, unlocked
	case sum == "":
		return b, fmt.Errorf("%s has no checksum for it on %s; run `simload init`", LockFile, platform)
	case sum != b.Checksum:
		return b, mismatch(r, b, sum)
	}
	return b, nil
}

// FindByChecksum returns the binary with the checksum that a saved plan gives, whatever is locked by now.
func (s Cache) FindByChecksum(r hclspec.RequiredProvider, checksum string) (host.Binary, error) {
	if kept := s.Binary(r, checksum); kept.Verify() == nil {
		return kept, nil
	}
	if b, err := atPath(r); err == nil && b.Checksum == checksum {
		return b, nil
	}
	return host.Binary{}, fmt.Errorf("the binary that the plan was made with (checksum %.12s) is not here; run `simload init`, or plan again", checksum)
}

func atPath(r hclspec.RequiredProvider) (b host.Binary, err error) {
	if b.Path, err = filepath.Abs(filepath.FromSlash(r.Path)); err != nil {
		return b, err
	}
	b.NoTLS = !r.MTLS
	if b.Checksum, err = host.Checksum(b.Path); errors.Is(err, fs.ErrNotExist) {
		return b, fmt.Errorf("%s does not exist; build it or correct the path, then run `simload init`", r.Path)
	}
	return b, err
}

func mismatch(r hclspec.RequiredProvider, b host.Binary, locked string) error {
	return fmt.Errorf("the checksum of %s is %.12s, and %s has %.12s; if it was meant to change, run `simload init -upgrade`", r.Path, b.Checksum, LockFile, locked)
}
