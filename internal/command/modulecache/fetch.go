package modulecache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
)

// Fetcher fetches the repositories of one `simload init`.
type Fetcher struct {
	// Locked is the lock file. With Upgrade, its commits are looked up again.
	Locked  install.Lock
	Upgrade bool
	// Notice receives messages for the user.
	Notice func(string)

	// Entries are those of the repositories that have been fetched, for the new lock file.
	Entries []install.ModuleEntry
	results map[hclspec.Repository]result
}

type result struct {
	checkout string
	err      error
}

// Checkout fetches a repository, once, and returns the slash path of its files.
func (f *Fetcher) Checkout(ctx context.Context, r hclspec.Repository) (string, error) {
	if known, ok := f.results[r]; ok {
		return known.checkout, known.err
	}
	f.Notice("Fetching " + r.String() + "...")
	entry, err := f.fetch(ctx, r)
	if f.results == nil {
		f.results = map[hclspec.Repository]result{}
	}
	f.results[r] = result{checkoutOf(entry), err}
	if err == nil {
		f.Entries = append(f.Entries, entry)
	}
	return checkoutOf(entry), err
}

func (f *Fetcher) fetch(ctx context.Context, r hclspec.Repository) (install.ModuleEntry, error) {
	entry, isPinned := f.Locked.Module(r)
	isPinned = isPinned && !f.Upgrade
	remote, err := lookUp(ctx, r)
	switch _, unreachable := errors.AsType[gitError](err); {
	case unreachable && isPinned && isIntact(entry):
		f.Notice(fmt.Sprintf("%s does not answer, so it was not checked. The locked commit is here already.", r.URL))
		return entry, nil
	case errors.Is(err, errNoSuchRef) && isPinned: // such as a branch that has been merged
	case err != nil:
		return entry, err
	case !isPinned:
		entry = install.ModuleEntry{URL: r.URL, Ref: r.Ref, Commit: remote.commit}
	case remote.isTag() && remote.commit != entry.Commit:
		return entry, fmt.Errorf("the tag %s of %s has moved: it is at commit %.12s, and %s has %.12s. "+
			"If the change is meant, accept it with `simload init -upgrade`", r.Ref, r.URL, remote.commit, install.LockFile,
			entry.Commit)
	}
	if isIntact(entry) {
		return entry, nil
	}
	return download(ctx, entry, remote)
}

func isIntact(e install.ModuleEntry) bool {
	return install.IsCommit(e.Commit) && Verify(checkoutOf(e)) == nil
}

// remoteRef is a tag or a branch of a repository. For a commit, name is "", and commit may be abbreviated.
type remoteRef struct{ name, commit string }

func (r remoteRef) isTag() bool { return strings.HasPrefix(r.name, "refs/tags/") }

var (
	errNoSuchRef      = errors.New("has no tag or branch named")
	abbreviatedCommit = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
)

// lookUp asks a repository which commit its ref is at. As in git, a tag goes before a branch of the same name.
func lookUp(ctx context.Context, r hclspec.Repository) (remoteRef, error) {
	ref := cmp.Or(r.Ref, "HEAD")
	listed, err := git(ctx, "ls-remote", "--", r.URL, ref, ref+"^{}")
	if err != nil {
		return remoteRef{}, fmt.Errorf("%s cannot be fetched: %w", r.URL, err)
	}
	commits := map[string]string{}
	for line := range strings.Lines(listed) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[name] = commit
	}
	for _, name := range []string{ref, "refs/tags/" + ref, "refs/heads/" + ref} {
		// The commit of an annotated tag is listed under the name with ^{}.
		if commit := cmp.Or(commits[name+"^{}"], commits[name]); install.IsCommit(commit) {
			return remoteRef{name, commit}, nil
		}
	}
	if abbreviatedCommit.MatchString(ref) {
		return remoteRef{commit: ref}, nil
	}
	return remoteRef{}, fmt.Errorf("%s %w %s", r.URL, errNoSuchRef, ref)
}

// download fetches an entry's commit into the cache, and returns the entry with the commit's whole hash.
func download(ctx context.Context, e install.ModuleEntry, remote remoteRef) (install.ModuleEntry, error) {
	if err := errors.Join(datadir.Folder(datadir.Configured()).Create(), os.MkdirAll(folder(), 0o700)); err != nil {
		return e, err
	}
	temporary, err := os.MkdirTemp(folder(), ".new-")
	if err != nil {
		return e, err
	}
	defer os.RemoveAll(temporary) //nolint:errcheck // at worst a temporary folder stays behind
	gitDir, files := "--git-dir="+filepath.Join(temporary, "repository"), filepath.Join(temporary, "files")
	// A commit that no ref is at must be found in the history, since a server need not serve one by its hash.
	fetch := []string{gitDir, "fetch", "--quiet", "--tags", "--", e.URL, "refs/heads/*:refs/heads/*"}
	if remote.name != "" && remote.commit == e.Commit {
		fetch = []string{gitDir, "fetch", "--quiet", "--depth=1", "--", e.URL, remote.name}
	}
	for _, args := range [][]string{{gitDir, "init", "--quiet", "--bare"}, fetch} {
		if _, err := git(ctx, args...); err != nil {
			return e, fmt.Errorf("%s cannot be fetched: %w", e.URL, err)
		}
	}
	commit, err := git(ctx, gitDir, "rev-parse", "--quiet", "--verify", e.Commit+"^{commit}")
	if err != nil {
		return e, fmt.Errorf("%s has no commit %.12s on any branch or tag; if its history was rewritten, "+
			"run `simload init -upgrade`", e.URL, e.Commit)
	}
	e.Commit = strings.TrimSpace(commit)
	if err := os.Mkdir(files, 0o700); err != nil {
		return e, err
	}
	// Without the user's own conversion of line ends, a data file has the same bytes on every machine.
	_, err = git(ctx, gitDir, "--work-tree="+files, "-c", "core.autocrlf=false", "read-tree", "--reset", "-u", e.Commit)
	if err != nil {
		return e, fmt.Errorf("the files of %s cannot be written: %w", e.URL, err)
	}
	return e, addCheckout(files, checkoutOf(e))
}

// addCheckout moves a folder into the cache. The hash is written last, so a checkout that has one is complete.
func addCheckout(files, checkout string) error {
	sum, err := hashFiles(files)
	if err != nil {
		return err
	}
	if err := errors.Join(remove(checkout), os.Rename(files, checkout)); err != nil {
		return err
	}
	return os.WriteFile(checkout+sumExtension, []byte(sum), 0o600)
}

// gitError is what a git command printed when it failed.
type gitError string

func (e gitError) Error() string { return string(e) }

// repositoryVariables would point git at the user's own repository. A git hook has them.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE",
}

// git runs the git command, which has the user's credentials and settings, and returns its output.
func git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(repositoryVariables, name)
	})
	var messages bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &messages, time.Second // ssh may outlive git, and hold its output open
	output, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("there is no git on the PATH; install it")
	case err != nil && ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", gitError(termfmt.Safe(cmp.Or(strings.Join(strings.Fields(messages.String()), " "), err.Error())))
	}
	return string(output), nil
}
