// Package hclfmt implements `simload fmt`, which rewrites source files in the canonical style.
package hclfmt

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/hclspec"
)

// Options say which files to format, and whether to change them.
type Options struct {
	// Paths are files and folders.
	Paths     []string
	Recursive bool
	Write     bool
}

// Formatted is a file that was not in the canonical style.
type Formatted struct {
	Name          string
	Before, After []byte
}

// Files formats files, and returns those that changed. A file that does not parse is reported in a *config.Diagnostics.
func Files(o Options) (changed []Formatted, err error) {
	names, err := listFiles(o)
	if err != nil {
		return nil, err
	}
	problems := &config.Diagnostics{Files: map[string]*hcl.File{}}
	for _, name := range names {
		before, err := fileio.ReadFile(name)
		if err != nil {
			return changed, err
		}
		after := formatSource(problems, name, before)
		if bytes.Equal(before, after) {
			continue
		}
		changed = append(changed, Formatted{name, before, after})
		if o.Write {
			if err := rewrite(name, after); err != nil {
				return changed, err
			}
		}
	}
	if problems.HasErrors() {
		return changed, problems
	}
	return changed, nil
}

// Text formats one source text.
func Text(name string, text []byte) ([]byte, error) {
	problems := &config.Diagnostics{Files: map[string]*hcl.File{}}
	text = formatSource(problems, name, text)
	if problems.HasErrors() {
		return nil, problems
	}
	return text, nil
}

// formatSource returns text in the canonical style. After a syntax error, which it adds to d, it returns text as is.
func formatSource(d *config.Diagnostics, name string, text []byte) []byte {
	file, diags := hclspec.Parse(name, text)
	d.Diagnostics = d.Extend(diags)
	d.Files[name] = file
	if diags.HasErrors() {
		return text
	}
	canonical := hclwrite.Format(file.Bytes)
	if bytes.Equal(canonical, file.Bytes) {
		return text
	}
	// Parsing drops a byte-order mark and CRLF line ends, so put them back.
	if bytes.Contains(text, []byte("\r\n")) {
		canonical = bytes.ReplaceAll(canonical, []byte("\n"), []byte("\r\n"))
	}
	if mark := []byte("\uFEFF"); bytes.HasPrefix(text, mark) {
		return append(mark, canonical...)
	}
	return canonical
}

// rewrite replaces a file's content. It keeps the permissions, and writes through a symbolic link.
func rewrite(name string, data []byte) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	return fileio.Replace(name, data, info.Mode().Perm())
}

func listFiles(o Options) (names []string, err error) {
	for _, root := range o.Paths {
		if info, err := os.Stat(root); err != nil {
			return nil, err
		} else if !info.IsDir() {
			names = append(names, root)
			continue
		}
		err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || name == ".":
				return err
			case entry.IsDir() && (!o.Recursive || strings.HasPrefix(entry.Name(), ".")):
				return fs.SkipDir
			case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && fileio.IsSource(name):
				names = append(names, filepath.Join(root, name))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}
