package install

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// LockFile is the name of the lock file, which is in the configuration's folder.
const LockFile = ".simload.lock.hcl"

const (
	lockFormat = 1
	platform   = runtime.GOOS + "_" + runtime.GOARCH
)

// Lock is the content of the lock file. It pins each external provider to an exact program, and each repository of
// modules to a commit.
type Lock struct {
	Entries []Entry       `hcl:"provider,block"`
	Modules []ModuleEntry `hcl:"module,block"`
}

// ModuleEntry locks one repository, at the tag or branch that the source of a module block names.
type ModuleEntry struct {
	URL    string `hcl:"url,label"`
	Ref    string `hcl:"ref,optional"`
	Commit string `hcl:"commit"`
}

// Repository returns what the entry locks.
func (e ModuleEntry) Repository() hclspec.Repository {
	return hclspec.Repository{URL: e.URL, Ref: e.Ref}
}

// Module returns the entry for a repository.
func (l Lock) Module(r hclspec.Repository) (ModuleEntry, bool) {
	for _, e := range l.Modules {
		if e.Repository() == r {
			return e, true
		}
	}
	return ModuleEntry{}, false
}

// IsCommit reports whether text is a commit's whole hash.
var IsCommit = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`).MatchString

// Entry locks one provider: by Path and SHA256, or by Source, Requested and Sum.
type Entry struct {
	Name string `hcl:"name,label"`
	// Version is the module's version or, with a Path, the version that the program reports.
	Version string `hcl:"version"`

	Path   string            `hcl:"path,optional"`
	SHA256 map[string]string `hcl:"sha256,optional"` // by platform, such as "linux_amd64"

	Source string `hcl:"source,optional"`
	// Requested is the version in the configuration, which may be a query such as "latest".
	Requested string `hcl:"requested,optional"`
	// Sum is the module's hash, as in go.sum. The binary's checksum is not used, because it varies with the toolchain.
	Sum string `hcl:"sum,optional"`
}

// ReadLock reads the lock file of the working folder. A missing one is empty.
func ReadLock() (Lock, error) {
	data, err := os.ReadFile(LockFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Lock{}, nil
	} else if err != nil {
		return Lock{}, err
	}
	return ParseLock(data)
}

// ParseLock reads the text of a lock file.
func ParseLock(data []byte) (lock Lock, err error) {
	var head struct {
		Format int      `hcl:"format_version"`
		Rest   hcl.Body `hcl:",remain"`
	}
	file, diags := hclspec.Parse(LockFile, data)
	if !diags.HasErrors() {
		diags = gohcl.DecodeBody(file.Body, nil, &head)
	}
	if err := state.CheckFormat(LockFile, head.Format, lockFormat); err != nil {
		return lock, err
	}
	if !diags.HasErrors() {
		diags = gohcl.DecodeBody(head.Rest, nil, &lock)
	}
	for _, e := range lock.Modules {
		if !diags.HasErrors() && !IsCommit(e.Commit) {
			diags = diags.Append(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Invalid commit", Detail: e.URL})
		}
	}
	if diags.HasErrors() {
		return lock, fmt.Errorf("the lock file is damaged; restore it from version control, or delete it "+
			"and run `simload init`: %s", strings.TrimPrefix(diags.Error(), "<nil>: "))
	}
	return lock, nil
}

// Entry returns the entry for a required provider. An entry with another path, source or version does not match.
func (l Lock) Entry(r hclspec.RequiredProvider) (Entry, bool) {
	for _, e := range l.Entries {
		if e.Name == r.Name && e.Path == r.Path && e.Source == r.Source && e.Requested == r.Version {
			return e, true
		}
	}
	return Entry{}, false
}

// Bytes returns the lock file's text, which depends on the entries alone.
func (l Lock) Bytes() []byte {
	file := hclwrite.NewEmptyFile()
	file.Body().SetAttributeValue("format_version", cty.NumberIntVal(lockFormat))
	byName := func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }
	for _, e := range slices.SortedFunc(slices.Values(l.Entries), byName) {
		file.Body().AppendNewline()
		e.write(file.Body().AppendNewBlock("provider", []string{e.Name}).Body())
	}
	byRepository := func(a, b ModuleEntry) int { return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Ref, b.Ref)) }
	for _, e := range slices.SortedFunc(slices.Values(l.Modules), byRepository) {
		file.Body().AppendNewline()
		body := file.Body().AppendNewBlock("module", []string{e.URL}).Body()
		if e.Ref != "" {
			body.SetAttributeValue("ref", cty.StringVal(e.Ref))
		}
		body.SetAttributeValue("commit", cty.StringVal(e.Commit))
	}
	return append([]byte("# Written by `simload init`. Commit this file, and do not edit it.\n"), file.Bytes()...)
}

func (e Entry) write(body *hclwrite.Body) {
	body.SetAttributeValue("version", cty.StringVal(e.Version))
	for _, text := range [][2]string{{"path", e.Path}, {"source", e.Source}, {"requested", e.Requested}, {"sum", e.Sum}} {
		if text[1] != "" {
			body.SetAttributeValue(text[0], cty.StringVal(text[1]))
		}
	}
	if len(e.SHA256) > 0 {
		sums := map[string]cty.Value{}
		for name, sum := range e.SHA256 {
			sums[name] = cty.StringVal(sum)
		}
		body.SetAttributeValue("sha256", cty.MapVal(sums))
	}
}
