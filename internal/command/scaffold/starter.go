package scaffold

import (
	"cmp"
	_ "embed"
	"os"
	"path/filepath"
)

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
