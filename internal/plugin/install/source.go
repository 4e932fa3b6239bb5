package install

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
)

// installSource builds a provider from its Go module, unless the locked version has been built here already.
func (c Cache) installSource(ctx context.Context, r hclspec.RequiredProvider, locked Entry, o Options) (Entry, error) {
	version, pinned := r.Version, locked.Name != "" && !o.Upgrade
	if pinned {
		if b, err := c.findBuilt(r, locked); err == nil {
			_, err = c.cacheAndStart(ctx, r, b, o)
			return locked, err
		}
		version = locked.Version
	}
	scratch, err := c.tempDir()
	if err != nil {
		return Entry{}, err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // at worst it takes up room
	b, entry, err := build(ctx, r, version, scratch)
	if err != nil {
		return Entry{}, err
	}
	if pinned && entry.Sum != locked.Sum {
		return Entry{}, fmt.Errorf("the module of %s@%s has the hash %s, and %s has %s: its content has changed; if that is meant, run `simload init -upgrade`",
			r.Source, version, entry.Sum, LockFile, locked.Sum)
	}
	if _, err = c.cacheAndStart(ctx, r, b, o); err != nil {
		return Entry{}, err
	}
	return entry, os.WriteFile(c.checksumFile(entry), []byte(b.Checksum), 0o600)
}

// checksumFile returns the path of the file that holds the checksum of the binary built here for an entry.
func (c Cache) checksumFile(e Entry) string {
	key := sha256.Sum256(fmt.Appendln(nil, e.Source, e.Version, e.Sum, platform))
	return filepath.Join(string(c), fmt.Sprintf("%x.built", key))
}

func (c Cache) findBuilt(r hclspec.RequiredProvider, locked Entry) (host.Binary, error) {
	checksum, err := os.ReadFile(c.checksumFile(locked))
	if err != nil {
		return host.Binary{}, fmt.Errorf("%s@%s has not been built here; run `simload init`", r.Source, locked.Version)
	}
	b := c.Binary(r, string(checksum))
	if err := b.Verify(); err != nil {
		return b, fmt.Errorf("%w; run `simload init` to build it again", err)
	}
	return b, nil
}

// build runs `go install` with dir, which must be empty, as GOBIN.
func build(ctx context.Context, r hclspec.RequiredProvider, version, dir string) (b host.Binary, e Entry, err error) {
	target := r.Source + "@" + version
	cmd := exec.CommandContext(ctx, "go", "install", "-trimpath", target)
	cmd.Env = append(os.Environ(), "GOBIN="+dir, "CGO_ENABLED=0", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	if output, err := cmd.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		return b, e, fmt.Errorf("building %s needs Go, and there is no go on the PATH; install it from https://go.dev/dl, or require a built program by its path", target)
	} else if err != nil {
		return b, e, fmt.Errorf("`go install %s` failed (%w):\n%s", target, err, bytes.TrimSpace(output))
	}
	files, err := os.ReadDir(dir)
	if err != nil || len(files) != 1 {
		return b, e, errors.Join(fmt.Errorf("`go install %s` did not make exactly one program", target), err)
	}
	b.Path = filepath.Join(dir, files[0].Name())
	info, err := buildinfo.ReadFile(b.Path)
	if err != nil {
		return b, e, err
	}
	b.Checksum, err = host.Checksum(b.Path)
	return b, Entry{Name: r.Name, Version: info.Main.Version, Source: r.Source, Requested: r.Version, Sum: info.Main.Sum}, err
}
