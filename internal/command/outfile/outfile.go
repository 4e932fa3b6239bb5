// Package outfile writes the files that flags such as -html and -out ask for. It refuses to overwrite
// anything but an earlier file of the same format, so that a mistyped flag destroys nothing.
package outfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
)

// Format is a kind of file that a command writes.
type Format struct {
	// Flag is the name of the flag that asks for such a file.
	Flag string
	// Description names the format in messages, such as "a saved plan".
	Description string
	// Signature is a regular expression for the start of such a file, with LF line ends. It must match the output
	// of every release, or a job that runs again after an upgrade could not overwrite its own file.
	Signature string
	// NoStdout makes "-" an ordinary file name.
	NoStdout bool
}

// JUnit is written by `report` and `test`. To exclude other tools' files, the signature checks the first suite's name.
var JUnit = Format{
	Flag: "junit", Description: "JUnit XML",
	Signature: `<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite name="` +
		`(simulation\.[^>]*>\s*<properties>\s*<property name="run" |[^"]*\.simtest\.hcl")`,
}

// signatureBytes is how much of a file a signature may span, which includes long names and reasons.
const signatureBytes = 64 << 10

// Output is a file that a flag asks for.
type Output struct {
	Format Format
	// Path is fileio.Stdout for standard output.
	Path string
}

// The remedies for a refusal. Deleting a file does not help if its name is the problem.
const (
	otherName         = "choose another name"
	otherNameOrDelete = otherName + ", or delete the file first"
)

// Check rejects an output that would replace a file of another format, or a file that simload reads or would read. A
// command calls it before any other work. It loads the configuration only if one of the files exists.
func Check(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, outputs ...Output) error {
	filesRead := sync.OnceValue(func() []string { return w.ProtectedFiles(ctx, inputs) })
	for _, o := range outputs {
		toStdout := o.Path == fileio.Stdout && !o.Format.NoStdout
		if toStdout || fileio.IsSpecial(o.Path) {
			continue
		}
		if err := o.checkName(w); err != nil {
			return err
		}
		if err := o.checkExisting(filesRead); err != nil {
			return err
		}
	}
	return nil
}

// checkName rejects the names that simload reads, whether or not the file exists.
func (o Output) checkName(w *workspace.Workspace) error {
	target, err := fileio.Resolve(o.Path)
	switch {
	case err != nil:
		return o.failure(err)
	case isConfigurationName(o.Path) || isConfigurationName(target):
		return o.refusal("simload reads a file of that name as part of the configuration", otherName)
	case inDataFolder(w, target):
		return o.refusal("it is in the data folder, "+string(w.Root), otherName)
	}
	return nil
}

func isConfigurationName(name string) bool {
	return fileio.IsSource(name) || filepath.Base(name) == install.LockFile
}

// inDataFolder reports whether a resolved path is the data folder or lies in it, even if the folder does not exist yet.
func inDataFolder(w *workspace.Workspace, target string) bool {
	folder, err := fileio.Resolve(string(w.Root))
	if err != nil {
		return false // the data folder's parent is missing, while the target's parent exists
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

// checkExisting refuses to replace a file that the configuration reads, or that has another format.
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
	if len(start) > 0 && !regexp.MustCompile(`\A`+o.Format.Signature).Match(start) {
		return o.refusal("it exists, and is not "+o.Format.Description+" that simload wrote", otherNameOrDelete)
	}
	return nil
}

// readStart returns the start of a file with LF line ends, since a checkout may have changed them.
func readStart(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, signatureBytes))
	return bytes.ReplaceAll(start, []byte("\r\n"), []byte("\n")), err
}

func (o Output) refusal(why, remedy string) error {
	return fmt.Errorf("-%s will not write to %s: %s; %s", o.Format.Flag, o.Path, why, remedy)
}

func (o Output) failure(err error) error {
	return fmt.Errorf("writing -%s to %s: %w", o.Format.Flag, o.Path, withoutPath(err))
}

// withoutPath strips the path from an error, since it may be that of a temporary file.
func withoutPath(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}

// WriteAll calls write for each output. It replaces files only once every output is complete.
func WriteAll(outputs []Output, write func(io.Writer, Format) error) error {
	batch := fileio.Batch{}
	defer batch.Close()
	for _, o := range outputs {
		if err := batch.Add(o.Path, func(w io.Writer) error { return write(w, o.Format) }); err != nil {
			return o.failure(err)
		}
	}
	return batch.Commit()
}
