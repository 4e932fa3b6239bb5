package plan

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
)

// OwnerRecord identifies the working folder's configuration, for state.Workspace.Owner. A workspace has an owner so
// that one configuration does not replace another's load by accident. With the embedded store the record is the working
// folder's path, relative to the data folder if that lies inside it, so that the two can be moved together.
func OwnerRecord(ctx context.Context, w *workspace.Workspace, l *config.Loaded) (string, error) {
	if w.Backend.Shared() {
		owner, err := sharedOwnerOf(ctx, l.Sources)
		return owner.String(), err
	}
	here, err := realPath(".")
	if err != nil {
		return "", err
	}
	data, err := realPath(string(w.Folder))
	if err != nil {
		return "", err
	}
	if down, err := filepath.Rel(here, data); err == nil && filepath.IsLocal(down) {
		return filepath.Rel(data, here)
	}
	return here, nil
}

// findOtherOwner returns the location that an owner record names, or "" if it names this configuration.
func findOtherOwner(ctx context.Context, w *workspace.Workspace, l *config.Loaded, record string) (string, error) {
	if record == "" {
		return "", nil
	}
	if w.Backend.Shared() {
		owner, err := sharedOwnerOf(ctx, l.Sources)
		return owner.other(record), err
	}
	if !filepath.IsAbs(record) {
		data, err := realPath(string(w.Folder))
		if err != nil {
			return "", err
		}
		record = filepath.Join(data, record)
	}
	if fileio.SameFile(".", record) {
		return "", nil
	}
	return record, nil
}

// CheckOwner rejects a plan for a workspace that another configuration owns, unless takeOver is set.
// If the owner changes after the plan is made, the plan is stale.
func (p *Plan) CheckOwner(takeOver bool) error {
	if p.OtherOwner == "" || takeOver {
		return nil
	}
	return fmt.Errorf("this workspace belongs to the configuration in %q; apply from there, "+
		"or use `simload apply -take-over` to put this one in its place", p.OtherOwner)
}

// realPath returns a folder's absolute path, with symbolic links resolved.
func realPath(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// sharedOwner identifies a configuration in a shared store. A folder's path means nothing on another
// machine, so two configurations count as the same if either field matches.
type sharedOwner struct {
	// files is a digest of the *.sim.hcl files.
	files string
	// location is a git repository and a folder in it, or else a host and a path.
	location string
}

// String returns the value for state.Workspace.Owner.
func (o sharedOwner) String() string { return o.files + " " + o.location }

// other returns the location in an owner record, or "" if the record matches o.
func (o sharedOwner) other(record string) string {
	if files, location, _ := strings.Cut(record, " "); files != o.files && location != o.location {
		return location
	}
	return ""
}

func sharedOwnerOf(ctx context.Context, sources *store.Sources) (sharedOwner, error) {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(sources.Files)) {
		if strings.HasSuffix(name, ".sim.hcl") {
			fmt.Fprintf(digest, "%q %q\n", name, sources.Files[name])
		}
	}
	owner := sharedOwner{files: fmt.Sprintf("%x", digest.Sum(nil))}
	if origin := git(ctx, "config", "--local", "--get", "remote.origin.url"); origin != "" {
		owner.location = path.Join(repositoryName(origin), git(ctx, "rev-parse", "--show-prefix"))
		return owner, nil
	}
	here, err := realPath(".")
	hostname, _ := os.Hostname() // the path alone will do
	owner.location = hostname + ":" + here
	return owner, err
}

// git returns the output of a git command, which is empty without git or outside a repository.
func git(ctx context.Context, args ...string) string {
	out, _ := exec.CommandContext(ctx, "git", args...).Output()
	return strings.TrimSpace(string(out))
}

// remoteAddress matches a URL, with any port, or scp's user@host:path.
var remoteAddress = regexp.MustCompile(`^(?:\w[\w+]*://(?:.*@)?([^/:]+)(?::\d*)?/|(?:[^/]*@)?([^/:]+):/?)`)

// repositoryName normalizes a remote's address, so that SSH and HTTPS give the same name and a CI token is left out.
func repositoryName(origin string) string {
	return strings.TrimSuffix(strings.TrimRight(remoteAddress.ReplaceAllString(origin, "$1$2/"), "/"), ".git")
}
