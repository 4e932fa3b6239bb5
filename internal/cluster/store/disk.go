package store

import (
	"cmp"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/simload/simload/internal/state"
)

// CheckFreeSpace reports an error if the folder's disk has less free than 512 MiB, or
// than SIMLOAD_MIN_FREE_DISK. A store on a full disk could not record a halt.
func (f Folder) CheckFreeSpace() error {
	setting := cmp.Or(os.Getenv("SIMLOAD_MIN_FREE_DISK"), "512MiB")
	least, err := humanize.ParseBytes(setting)
	if err != nil {
		return fmt.Errorf("SIMLOAD_MIN_FREE_DISK is %q, and must be a size such as 2GiB", setting)
	}
	free, err := freeBytes(string(f))
	if err != nil {
		return fmt.Errorf("measuring the free disk of %s: %w", f, err)
	}
	if free < least {
		return fmt.Errorf("%w: %s has %s free, and load needs %s", state.ErrDiskLow, f, humanize.IBytes(free), humanize.IBytes(least))
	}
	return nil
}
