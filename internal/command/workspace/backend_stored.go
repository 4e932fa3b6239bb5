package workspace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/state"
)

// storedBackend is a backend as a file holds it.
type StoredBackend struct {
	// Backend has no password or token in its URLs, unless the first release wrote it.
	Backend state.Backend `json:"backend,omitzero"`
	// SealedURLs is an age file of the URLs with those, a line each.
	SealedURLs []byte `json:"sealed_urls,omitempty"`
}

func hasCredentials(b state.Backend) bool { return !slices.Equal(b.URLs, b.Addresses()) }

// storeBackend leaves the credentials out if it cannot seal them, since the environment can give them again.
func (w *Workspace) SealBackend(b state.Backend) (stored StoredBackend) {
	stored.Backend = b
	if !hasCredentials(b) {
		return stored
	}
	stored.Backend.URLs = b.Addresses()
	if keys, err := w.EnsureKey(); err == nil {
		stored.SealedURLs, _ = keys.Seal([]byte(strings.Join(b.URLs, "\n"))) // it is nil after a failure
	}
	return stored
}

// openBackend returns a backend with its credentials. Without the key it takes those of the files, if they name the same store.
func (w *Workspace) UnsealBackend(stored StoredBackend) state.Backend {
	b := stored.Backend
	if len(stored.SealedURLs) == 0 {
		return b
	}
	urls, err := w.Keys.Open(stored.SealedURLs)
	if err == nil {
		b.URLs = strings.Split(string(urls), "\n")
		return b
	}
	if declared, _ := w.declaredBackend(); declared.SameAs(b) && hasCredentials(declared) {
		b.URLs = declared.URLs
	}
	w.unsealErr = err
	return b
}

// explainConnect adds to a failure to connect that a stored password could not be used.
func (w *Workspace) explainConnect(err error) error {
	if err == nil || w.unsealErr == nil || hasCredentials(w.Backend) {
		return err
	}
	return fmt.Errorf("%w\nGive the store's address with its password in SIMLOAD_BACKEND. The one that was stored is sealed, and %w", err, w.unsealErr)
}
