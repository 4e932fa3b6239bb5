package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/modulecache"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
)

// lockedCheckout returns the folder with the files of a repository, at the commit in the lock file. It fetches nothing.
// The lock file becomes part of the sources, so that a new commit there counts as a change to them.
func (r recorder) lockedCheckout(repository hclspec.Repository) (string, error) {
	var lock install.Lock
	text, err := r.ReadFile(install.LockFile)
	if err == nil {
		lock, err = install.ParseLock(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	entry, locked := lock.Module(repository)
	if !locked {
		return "", fmt.Errorf("%s has no entry for %s; run `simload init`", install.LockFile, repository)
	}
	checkout, err := modulecache.Find(entry)
	r.sources.Checkouts[repository.String()] = checkout
	return checkout, err
}

// verifyCheckouts reports each checkout that was edited. That takes time, so Read, which a halt uses, does not do it.
func verifyCheckouts(sources *store.Sources) (diags hcl.Diagnostics) {
	for _, checkout := range slices.Compact(slices.Sorted(maps.Values(sources.Checkouts))) {
		if checkout == "" {
			continue // it was not found, which has been reported
		}
		if err := modulecache.Verify(checkout); err != nil {
			diags = diags.Append(&hcl.Diagnostic{
				Severity: hcl.DiagError, Summary: "Fetched module was changed",
				Detail: "Modules cannot be used: " + err.Error() + ".",
			})
		}
	}
	return diags
}

// ReadAndFetch is Read for `simload init`, which needs no variables. checkout fetches each repository.
func ReadAndFetch(checkout func(hclspec.Repository) (string, error)) (*hclspec.Config, hcl.Diagnostics) {
	options := readOptions("", nil, true /* allowUnset */)
	options.Checkout = checkout
	return loadForWorkspace(newRecorder(), options)
}
