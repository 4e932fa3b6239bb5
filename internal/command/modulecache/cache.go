// Package modulecache keeps the files of the git repositories that modules come from, in the data folder.
// `simload init` fetches them with git. Every other command only finds them, by the commit in the lock file.
package modulecache

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/plugin/install"
)

// A checkout is a folder with the files of one commit. The file beside it, whose name ends in sumExtension, holds the
// hash that they had when they were fetched. That is not in the lock file, since git may convert line ends.
const sumExtension = ".sum"

// folder returns the slash path of the cache.
func folder() string { return path.Join(filepath.ToSlash(datadir.Configured()), datadir.ModulesDir) }

var unsafeInName = regexp.MustCompile(`[^\w-]+`)

// checkoutOf returns the slash path of an entry's checkout, which may not exist.
func checkoutOf(e install.ModuleEntry) string {
	name := strings.TrimSuffix(path.Base(e.URL), ".git")
	return path.Join(folder(), fmt.Sprintf("%.40s-%.12s", unsafeInName.ReplaceAllString(name, "_"), e.Commit))
}

// Find returns the slash path of the checkout for an entry of the lock file.
func Find(e install.ModuleEntry) (string, error) {
	checkout := checkoutOf(e)
	_, folderErr := os.Stat(checkout)
	if _, err := os.Stat(checkout + sumExtension); err != nil || folderErr != nil {
		return "", fmt.Errorf("%s has not been fetched here; run `simload init`", e.Repository())
	}
	return checkout, nil
}

// Verify checks that the files of a checkout are as they were fetched.
func Verify(checkout string) error {
	fetched, err := os.ReadFile(checkout + sumExtension)
	if err != nil {
		return err
	}
	sum, err := hashFiles(checkout)
	if err == nil && sum != string(fetched) {
		err = fmt.Errorf("the files in %s have changed since they were fetched; run `simload init` to fetch them again. "+
			"To try a change to a module, point its source at a folder", checkout)
	}
	return err
}

// hashFiles returns a hash of the names and contents of the files in a folder. It leaves out the hidden files that
// file managers and editors create, which no configuration loads.
func hashFiles(root string) (string, error) {
	var names []string
	isLink := map[string]bool{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names, isLink[name] = append(names, name), entry.Type() == fs.ModeSymlink
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return dirhash.Hash1(names, func(name string) (io.ReadCloser, error) {
		if !isLink[name] {
			return os.Open(filepath.Join(root, name))
		}
		target, err := os.Readlink(filepath.Join(root, name))
		return io.NopCloser(strings.NewReader(target)), err
	})
}

// Prune removes the checkouts that a lock file does not name. What was applied or saved has its own copy of the files.
func Prune(lock install.Lock) error {
	entries, err := os.ReadDir(folder())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		checkout, isSum := strings.CutSuffix(path.Join(folder(), entry.Name()), sumExtension)
		isLocked := func(e install.ModuleEntry) bool { return checkoutOf(e) == checkout }
		if isSum && !slices.ContainsFunc(lock.Modules, isLocked) {
			err = errors.Join(err, remove(checkout))
		}
	}
	return err
}

func remove(checkout string) error {
	return errors.Join(os.RemoveAll(checkout+sumExtension), os.RemoveAll(checkout))
}
