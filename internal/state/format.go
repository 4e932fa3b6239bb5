package state

import (
	"errors"
	"fmt"
)

// StoreFormatVersion is the version of everything in a store. A store with a higher one is rejected.
const StoreFormatVersion = 1

// ErrNewerFormat is in the error for data that a later simload wrote.
var ErrNewerFormat = errors.New("upgrade simload")

// CheckFormat refuses what has a later format version than the one that this simload writes.
func CheckFormat(what string, found, own int) error {
	if found > own {
		return fmt.Errorf("%s has format version %d, and this simload reads up to %d: %w", what, found, own, ErrNewerFormat)
	}
	return nil
}
