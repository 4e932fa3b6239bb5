package ops

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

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
func (w *Workspace) CheckOutputs(ctx context.Context, inputs []hclspec.Input, outputs []Output) error {
	filesRead := sync.OnceValue(func() []string { return w.filesRead(ctx, inputs) })
	for _, o := range outputs {
		if !o.isFile() {
			continue
		}
		if err := w.checkName(o); err != nil {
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
	return !toStdout && !isSpecial(o.Path)
}

// checkName refuses the names that simload reads, whether or not they are taken.
func (w *Workspace) checkName(o Output) error {
	target, err := destination(o.Path)
	if err != nil {
		return o.failure(err)
	}
	switch {
	case isConfigurationName(o.Path) || isConfigurationName(target):
		return o.refusal("simload reads a file of that name as part of the configuration", otherName)
	case w.inDataFolder(target):
		return o.refusal("it is in the data folder, "+string(w.folder), otherName)
	}
	return nil
}

func isConfigurationName(name string) bool {
	return isSource(name) || filepath.Base(name) == install.LockFile
}

// inDataFolder takes a path from destination. It is also true of the folder's own name before the folder is made.
func (w *Workspace) inDataFolder(target string) bool {
	folder, err := destination(string(w.folder))
	if err != nil {
		return false // what should hold the folder is missing, and the target's folder is not
	}
	for target != folder && !sameFile(target, folder) {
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
	if !isRegular(o.Path) {
		return nil
	}
	if slices.ContainsFunc(filesRead(), func(name string) bool { return sameFile(name, o.Path) }) {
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

// sameFile is false if either file is missing.
func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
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
