package scaffold

import (
	"cmp"
	_ "embed"
	"os"
	"path/filepath"
)

// StarterFile is where a first configuration goes.
const StarterFile = "main.sim.hcl"

//go:embed starter.sim.hcl.txt
var starter []byte

// WriteStarter writes a first configuration into the working folder, unless that has one.
func WriteStarter() (written bool, err error) {
	if existing, err := filepath.Glob("*.sim.hcl"); err != nil || len(existing) > 0 {
		return false, err
	}
	f, err := os.OpenFile(StarterFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return false, err
	}
	_, err = f.Write(starter)
	if err = cmp.Or(err, f.Close()); err != nil {
		_ = os.Remove(StarterFile) // half a file would pass for a configuration next time
	}
	return err == nil, err
}
