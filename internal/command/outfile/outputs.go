package outfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
)

// FileFormat is a kind of file that a command writes, named as its flag is.
type FileFormat string

// SavedPlan is the format of plan -out.
const SavedPlan FileFormat = "out"

// Output is a file that a flag asks for.
type Output struct {
	Format FileFormat
	// Path is Stdout for standard output, except that a saved plan takes that for a file's name.
	Path string
}

// What to do about a refusal. Deleting a file is no help where its name is at fault.
const (
	otherName         = "choose another name"
	otherNameOrDelete = otherName + ", or delete the file first"
)

// CheckOutputs refuses an output that would replace a file of another kind or one that
// the configuration reads, or that simload would later read. A command calls it before
// any other work. It loads the configuration only if one of the files exists.
func CheckOutputs(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, outputs []Output) error {
	filesRead := sync.OnceValue(func() []string { return w.ProtectedFiles(ctx, inputs) })
	for _, o := range outputs {
		if !o.isFile() {
			continue
		}
		if err := checkName(w, o); err != nil {
			return err
		}
		if err := o.checkExisting(filesRead); err != nil {
			return err
		}
	}
	return nil
}

// isFile reports whether the output creates or replaces a regular file.
func (o Output) isFile() bool {
	toStdout := o.Path == Stdout && o.Format != SavedPlan
	return !toStdout && !fileio.IsSpecial(o.Path)
}

// checkName refuses the names that simload reads, whether or not they are taken.
func checkName(w *workspace.Workspace, o Output) error {
	target, err := fileio.Resolve(o.Path)
	if err != nil {
		return o.failure(err)
	}
	switch {
	case isConfigurationName(o.Path) || isConfigurationName(target):
		return o.refusal("simload reads a file of that name as part of the configuration", otherName)
	case inDataFolder(w, target):
		return o.refusal("it is in the data folder, "+string(w.Folder), otherName)
	}
	return nil
}

func isConfigurationName(name string) bool {
	return fileio.IsSource(name) || filepath.Base(name) == install.LockFile
}

// inDataFolder takes a path from destination. It is also true of the folder's own name before the folder is made.
func inDataFolder(w *workspace.Workspace, target string) bool {
	folder, err := fileio.Resolve(string(w.Folder))
	if err != nil {
		return false // what should hold the folder is missing, and the target's folder is not
	}
	for target != folder && !fileio.SameFile(target, folder) {
		parent := filepath.Dir(target)
		if parent == target {
			return false
		}
		target = parent
	}
	return true
}

// checkExisting refuses to replace a file that is read, or that is of another kind.
func (o Output) checkExisting(filesRead func() []string) error {
	if !fileio.IsRegular(o.Path) {
		return nil
	}
	if slices.ContainsFunc(filesRead(), func(name string) bool { return fileio.SameFile(name, o.Path) }) {
		return o.refusal("the configuration reads it", otherNameOrDelete)
	}
	start, err := readStart(o.Path)
	if err != nil {
		return o.refusal(fmt.Sprintf("it cannot be read to see what it holds (%s)", withoutPath(err)), otherNameOrDelete)
	}
	if kind := outputKinds[o.Format]; len(start) > 0 && !kind.start.Match(start) {
		return o.refusal("it exists, and is not "+kind.description+" that simload wrote", otherNameOrDelete)
	}
	return nil
}

func (o Output) refusal(why, remedy string) error {
	return fmt.Errorf("-%s will not write to %s: %s; %s", o.Format, o.Path, why, remedy)
}

func (o Output) failure(err error) error {
	return fmt.Errorf("writing -%s to %s: %w", o.Format, o.Path, withoutPath(err))
}

// withoutPath drops a path that the user may not have typed, such as a draft's.
func withoutPath(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}

// writeAll replaces files only once every output has been written whole.
func WriteAll(outputs []Output, write func(io.Writer, FileFormat) error) error {
	drafts := map[string]string{} // by the file that each replaces
	defer func() {
		for _, temporary := range drafts {
			_ = os.Remove(temporary) // it is gone already once renamed
		}
	}()
	for _, o := range outputs {
		err := writeOne(o.Path, drafts, func(w io.Writer) error { return write(w, o.Format) })
		if err != nil {
			return o.failure(err)
		}
	}
	for name, temporary := range drafts {
		if err := os.Rename(temporary, name); err != nil {
			return err
		}
	}
	return nil
}

// writeOne writes straight to a pipe or a device, and drafts a file. An existing
// file keeps its permissions, and the links to it.
func writeOne(name string, drafts map[string]string, write func(io.Writer) error) error {
	if name == Stdout {
		return fileio.Buffered(os.Stdout, write)
	}
	if fileio.IsSpecial(name) {
		return fileio.WriteInPlace(name, write)
	}
	name, err := fileio.Resolve(name)
	if err != nil {
		return err
	}
	var mode os.FileMode
	if info, err := os.Stat(name); err == nil {
		f, err := os.OpenFile(name, os.O_WRONLY, 0) // refuses a file that is read-only
		if err != nil {
			return err
		}
		_ = f.Close() // nothing was written
		mode = info.Mode().Perm()
	}
	if _, taken := drafts[name]; taken {
		return errors.New("another format goes to that file; give each its own")
	}
	drafts[name], err = fileio.WriteTemp(name, mode, write)
	return err
}

// Stdout is the path that stands for standard output.
const Stdout = "-"

// The formats of a report.
const (
	HTML     FileFormat = "html"
	HLog     FileFormat = "hlog"
	JUnit    FileFormat = "junit"
	CSV      FileFormat = "csv"
	Markdown FileFormat = "markdown"
)

// Trace is the format of a rehearsal's events: a line of JSON for each.
const Trace FileFormat = "trace"
