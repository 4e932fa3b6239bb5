package relay

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzCallNames checks that normalizePath keeps a path's shape, is idempotent, and replaces an id in any position.
func FuzzCallNames(f *testing.F) {
	fuzztest.Run(f, 500, []string{"/v2/users/42.json", "/a%40b.example/getOauth2Token:cancel",
		"/x/0f8fad5b-d9cb-469f-a165-70867728950e//"}, func(t *testing.T, path string) {
		name := normalizePath(path)
		if strings.Count(name, "/") != strings.Count(path, "/") || normalizePath(name) != name {
			t.Fatalf("named %q, and then %q", name, normalizePath(name))
		}
		if got, want := normalizePath(path+"/7/"+path), name+"/{id}/"+name; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
