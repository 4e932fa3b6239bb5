package plan

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
)

// sharedOwner is a configuration as a shared store knows it. A folder's path
// means nothing on another machine, so either of two marks will do.
type sharedOwner struct {
	// files is a digest of the *.sim.hcl files.
	files string
	// place is a git repository and a folder in it, or else a host and a path.
	place string
}

// String is the owner as model.Workspace.Owner holds it.
func (o sharedOwner) String() string { return o.files + " " + o.place }

// other returns the place that a record names, unless it is this configuration's.
func (o sharedOwner) other(record string) string {
	if files, place, _ := strings.Cut(record, " "); files != o.files && place != o.place {
		return place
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
		owner.place = path.Join(repositoryName(origin), git(ctx, "rev-parse", "--show-prefix"))
		return owner, nil
	}
	here, err := realPath(".")
	host, _ := os.Hostname() // the path alone will do
	owner.place = host + ":" + here
	return owner, err
}

// git returns nothing without git, or outside a repository.
func git(ctx context.Context, args ...string) string {
	out, _ := exec.CommandContext(ctx, "git", args...).Output()
	return strings.TrimSpace(string(out))
}

// remoteAddress matches a URL, with any port, or scp's user@host:path.
var remoteAddress = regexp.MustCompile(`^(?:\w[\w+]*://(?:.*@)?([^/:]+)(?::\d*)?/|(?:[^/]*@)?([^/:]+):/?)`)

// repositoryName is the same over SSH and HTTPS, and leaves out the token that CI puts in the address.
func repositoryName(origin string) string {
	return strings.TrimSuffix(strings.TrimRight(remoteAddress.ReplaceAllString(origin, "$1$2/"), "/"), ".git")
}
