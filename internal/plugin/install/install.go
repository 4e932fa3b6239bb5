// Package install resolves a configuration's required_providers to verified binaries. It builds external providers,
// records them in the lock file, and caches copies by checksum.
package install

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
)

// Options say how to install.
type Options struct {
	Upgrade bool      // accept a binary or a version other than the one in the lock file
	Log     io.Writer // receives what the provider prints, if SIMLOAD_LOG is set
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
		return Entry{}, fmt.Errorf("%s is version %q, and %s has %q; run `simload init -upgrade` to accept it", r.Path,
			version, LockFile, locked.Version)
	}
	sums := maps.Collect(maps.All(locked.SHA256))
	sums[platform] = b.Checksum
	return Entry{Name: r.Name, Version: version, Path: r.Path, SHA256: sums}, nil
}

// cacheAndStart adds a binary to the cache, starts the copy and returns its version. Agents run the copy, so a script
// that needs the files next to it fails here rather than under load.
func (c Cache) cacheAndStart(ctx context.Context, r hclspec.RequiredProvider, b host.Binary,
	o Options) (version string, err error) {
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

// Find returns the binary that the lock file pins for a provider. It installs nothing.
func (c Cache) Find(r hclspec.RequiredProvider, lock Lock) (host.Binary, error) {
	locked, ok := lock.Entry(r)
	errNotInLock := fmt.Errorf("%s has no entry for it as it is required here; run `simload init`", LockFile)
	if r.Path == "" {
		if !ok {
			return host.Binary{}, errNotInLock
		}
		return c.findBuilt(r, locked)
	}
	b, err := binaryAtPath(r)
	switch sum := locked.SHA256[platform]; {
	case err != nil:
		return b, err
	case !ok:
		return b, errNotInLock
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
	return host.Binary{}, fmt.Errorf(
		"the binary that the plan was made with (checksum %.12s) is not here; run `simload init`, or plan again", checksum)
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
	return fmt.Errorf("the checksum of %s is %.12s, and %s has %.12s; if it was meant to change, "+
		"run `simload init -upgrade`", r.Path, b.Checksum, LockFile, locked)
}

// installSource builds a provider from its Go module, unless the locked version has been built here already.
func (c Cache) installSource(ctx context.Context, r hclspec.RequiredProvider, locked Entry, o Options) (Entry, error) {
	version, useLocked := r.Version, locked.Name != "" && !o.Upgrade
	if useLocked {
		if b, err := c.findBuilt(r, locked); err == nil {
			_, err = c.cacheAndStart(ctx, r, b, o)
			return locked, err
		}
		version = locked.Version
	}
	tempDir, err := c.tempDir()
	if err != nil {
		return Entry{}, err
	}
	defer os.RemoveAll(tempDir) //nolint:errcheck // at worst a temporary folder stays behind
	b, entry, err := build(ctx, r, version, tempDir)
	if err != nil {
		return Entry{}, err
	}
	if useLocked && entry.Sum != locked.Sum {
		return Entry{}, fmt.Errorf("the module of %s@%s has the hash %s, and %s has %s: its content has changed; if that "+
			"is intended, run `simload init -upgrade`",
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
		return b, e, fmt.Errorf("building %s needs Go, and there is no go on the PATH; install it from https://go.dev/dl, "+
			"or require a built program by its path", target)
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
	e = Entry{Name: r.Name, Version: info.Main.Version, Source: r.Source, Requested: r.Version, Sum: info.Main.Sum}
	return b, e, err
}

// Cache is the absolute path of a folder of provider binaries, named by checksum so that none is ever replaced.
type Cache string

// Binary returns where the binary with a checksum belongs in the cache. The file may not exist.
func (c Cache) Binary(r hclspec.RequiredProvider, checksum string) host.Binary {
	name := r.Name + "-" + checksum
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return host.Binary{Path: filepath.Join(string(c), filepath.Base(name)), Checksum: checksum, NoTLS: !r.MTLS}
}

// Add copies a binary into the cache, unless a copy with the right checksum is there already.
func (c Cache) Add(r hclspec.RequiredProvider, b host.Binary) (host.Binary, error) {
	cached := c.Binary(r, b.Checksum)
	if cached.Verify() == nil {
		return cached, nil
	}
	in, err := os.Open(b.Path)
	if err != nil {
		return cached, err
	}
	defer in.Close()
	err = c.Write(cached, in)
	if errors.Is(err, errChecksum) {
		err = fmt.Errorf("%s has changed since it was checked; run `simload init -upgrade`, and plan again", b.Path)
	}
	return cached, err
}

var errChecksum = errors.New("it does not have the checksum that the plan gives")

// Write atomically stores content at a location returned by [Cache.Binary]. It fails if the checksum differs.
func (c Cache) Write(cached host.Binary, content io.Reader) error {
	tempDir, err := c.tempDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir) //nolint:errcheck // at worst a temporary folder stays behind
	copied := host.Binary{Path: filepath.Join(tempDir, "copy"), Checksum: cached.Checksum}
	if err := writeProgram(copied.Path, content); err != nil {
		return err
	}
	if copied.Verify() != nil {
		return errChecksum
	}
	return os.Rename(copied.Path, cached.Path)
}

// AddFromFolder adds the file in folder that has a checksum, whatever its name, and reports whether it found one.
func (c Cache) AddFromFolder(r hclspec.RequiredProvider, checksum, folder string) (bool, error) {
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if b := (host.Binary{Path: filepath.Join(folder, file.Name()), Checksum: checksum}); b.Verify() == nil {
			_, err := c.Add(r, b)
			return err == nil, err
		}
	}
	return false, err
}

// tempDir creates a folder from which a file can be renamed into the cache.
func (c Cache) tempDir() (string, error) {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(string(c), ".new-")
}

func writeProgram(to string, in io.Reader) error {
	out, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Sync(), out.Close())
}

// cachedName matches the file name of a cached binary, and captures its checksum.
var cachedName = regexp.MustCompile(`^.+-([0-9a-f]{64})(\.exe)?$`)

// Prune removes the binaries that are neither in the lock file nor in use. inUse returns checksums, and is called only
// if some binary is not in the lock file.
func (c Cache) Prune(lock Lock, inUse func() ([]string, error)) error {
	files, err := os.ReadDir(string(c))
	isNeededBy := func(checksums []string) func(os.DirEntry) bool {
		return func(file os.DirEntry) bool {
			match := cachedName.FindStringSubmatch(file.Name())
			return match == nil || slices.Contains(checksums, match[1])
		}
	}
	files = slices.DeleteFunc(files, isNeededBy(c.lockedChecksums(lock)))
	if len(files) == 0 || err != nil {
		return err
	}
	used, err := inUse()
	if err != nil {
		return err
	}
	for _, file := range slices.DeleteFunc(files, isNeededBy(used)) {
		err = errors.Join(err, os.Remove(filepath.Join(string(c), file.Name())))
	}
	return err
}

// lockedChecksums returns the checksums of the binaries that the lock file pins for this machine.
func (c Cache) lockedChecksums(lock Lock) (checksums []string) {
	for _, e := range lock.Entries {
		if e.Path != "" {
			checksums = append(checksums, e.SHA256[platform])
		} else if built, err := os.ReadFile(c.checksumFile(e)); err == nil {
			checksums = append(checksums, string(built))
		}
	}
	return checksums
}
