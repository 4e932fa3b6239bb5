// Package install resolves a configuration's required_providers to verified binaries. It builds external providers,
// records them in the lock file, and caches copies by checksum.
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

// Install adds a provider to the cache, starts it once, and returns its new entry for the lock file.
func (c Cache) Install(ctx context.Context, r hclspec.RequiredProvider, lock Lock, o Options) (Entry, error) {
	locked, _ := lock.Entry(r)
	if r.Path == "" {
		return c.installSource(ctx, r, locked, o)
	}
	b, err := binaryAtPath(r)
	if err != nil {
		return Entry{}, err
	}
	if sum := locked.SHA256[platform]; sum != "" && sum != b.Checksum && !o.Upgrade {
		return Entry{}, checksumError(r, b, sum)
	}
	version, err := c.cacheAndStart(ctx, r, b, o)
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

// cacheAndStart adds a binary to the cache, starts the copy and returns its version. Agents run the copy, so a script
// that needs the files next to it fails here rather than under load.
func (c Cache) cacheAndStart(ctx context.Context, r hclspec.RequiredProvider, b host.Binary, o Options) (version string, err error) {
	cached, err := c.Add(r, b)
	if err != nil {
		return "", err
	}
	p, err := host.Start(ctx, host.Options{Name: r.Name, Binary: cached, Log: o.Log})
	if err != nil {
		return "", err
	}
	defer p.Close()
	return p.Schema().Version, nil
}

// Find returns the locked binary of a provider. It changes nothing.
func (c Cache) Find(r hclspec.RequiredProvider, lock Lock) (host.Binary, error) {
	locked, ok := lock.Entry(r)
	unlocked := fmt.Errorf("%s has no entry for it as it is required here; run `simload init`", LockFile)
	if r.Path == "" {
		if !ok {
			return host.Binary{}, unlocked
		}
		return c.findBuilt(r, locked)
	}
	b, err := binaryAtPath(r)
	switch sum := locked.SHA256[platform]; {
	case err != nil:
		return b, err
	case !ok:
		return b, unlocked
	case sum == "":
		return b, fmt.Errorf("%s has no checksum for it on %s; run `simload init`", LockFile, platform)
	case sum != b.Checksum:
		return b, checksumError(r, b, sum)
	}
	return b, nil
}

// FindByChecksum returns the binary with the checksum recorded in a saved plan, regardless of the current lock file.
func (c Cache) FindByChecksum(r hclspec.RequiredProvider, checksum string) (host.Binary, error) {
	if cached := c.Binary(r, checksum); cached.Verify() == nil {
		return cached, nil
	}
	if b, err := binaryAtPath(r); err == nil && b.Checksum == checksum {
		return b, nil
	}
	return host.Binary{}, fmt.Errorf("the binary that the plan was made with (checksum %.12s) is not here; run `simload init`, or plan again", checksum)
}

func binaryAtPath(r hclspec.RequiredProvider) (b host.Binary, err error) {
	b.Path, err = filepath.Abs(filepath.FromSlash(r.Path))
	if err != nil {
		return b, err
	}
	b.NoTLS = !r.MTLS
	b.Checksum, err = host.Checksum(b.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return b, fmt.Errorf("%s does not exist; build it or correct the path, then run `simload init`", r.Path)
	}
	return b, err
}

func checksumError(r hclspec.RequiredProvider, b host.Binary, locked string) error {
	return fmt.Errorf("the checksum of %s is %.12s, and %s has %.12s; if it was meant to change, run `simload init -upgrade`", r.Path, b.Checksum, LockFile, locked)
}
