// Package scaffold writes what a user starts from: a first configuration, or a new provider's Go module.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/simload/simload/internal/base/schema"
)

// Module is simload's own module path.
const Module = "github.com/simload/simload"

// templates holds a new provider's files, each with ".txt" added. "NAME" in the text becomes the provider's name.
//
//go:embed template
var templates embed.FS

// WriteProvider writes a new provider's Go module into a subfolder of the working folder, and returns that subfolder.
// checkout is the path of simload's source, or "" if the user will add the replace directive.
func WriteProvider(name, checkout string) (dir string, err error) {
	if err := schema.CheckProviderName(name); err != nil {
		return "", err
	}
	files, err := render(name)
	if err == nil && checkout != "" {
		err = useCheckout(checkout, files)
	}
	if err != nil {
		return "", err
	}
	dir = "simload-provider-" + name
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%s exists already; move it, or choose another name", dir)
	} else if err != nil {
		return "", err
	}
	for file, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), content, 0o644))
	}
	return dir, err
}

func render(name string) (map[string][]byte, error) {
	entries, err := templates.ReadDir("template")
	files := map[string][]byte{}
	for _, entry := range entries {
		content, readErr := templates.ReadFile("template/" + entry.Name())
		files[strings.TrimSuffix(entry.Name(), ".txt")] = bytes.ReplaceAll(content, []byte("NAME"), []byte(name))
		err = errors.Join(err, readErr)
	}
	return files, err
}

// useCheckout makes the module build against a checkout of simload. It copies the checkout's requirements and go.sum,
// so that the module builds without downloading anything new.
func useCheckout(checkout string, files map[string][]byte) error {
	checkout, err := filepath.Abs(checkout)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	if err != nil || modfile.ModulePath(data) != Module {
		return errors.Join(fmt.Errorf("%s is not a checkout of simload: it needs the go.mod of %s", checkout, Module), err)
	}
	theirs, err := modfile.Parse("go.mod", data, nil)
	if err != nil {
		return err
	}
	ours, err := modfile.Parse("go.mod", files["go.mod"], nil)
	if err != nil {
		return err
	}
	required := []*modfile.Require{{Mod: module.Version{Path: Module, Version: "v0.0.0"}}}
	for _, r := range theirs.Require {
		required = append(required, &modfile.Require{Mod: r.Mod, Indirect: true})
	}
	ours.SetRequireSeparateIndirect(required)
	if err := errors.Join(ours.AddReplace(Module, "", checkout, ""), ours.AddGoStmt(theirs.Go.Version)); err != nil {
		return err
	}
	ours.Cleanup()
	files["go.mod"] = modfile.Format(ours.Syntax)
	files["go.sum"], err = os.ReadFile(filepath.Join(checkout, "go.sum"))
	return err
}

// StarterFile is the name of the first configuration.
const StarterFile = "main.sim.hcl"

//go:embed starter.sim.hcl.txt
var starter []byte

// WriteStarter writes a first configuration into the working folder, unless the folder has a *.sim.hcl file.
func WriteStarter() (written bool, err error) {
	if existing, err := filepath.Glob("*.sim.hcl"); err != nil || len(existing) > 0 {
		return false, err
	}
	f, err := os.OpenFile(StarterFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return false, err
	}
	_, err = f.Write(starter)
	err = cmp.Or(err, f.Close())
	if err != nil {
		_ = os.Remove(StarterFile) // the next run would mistake a partial file for a configuration
	}
	return err == nil, err
}
