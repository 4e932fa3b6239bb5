package layout

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// Checking types from source takes a tenth of the time of compiling every dependency again.
func TestCompilesForOtherSystems(t *testing.T) {
	if testing.Short() {
		t.Skip("it checks the types of every dependency twice")
	}
	for _, system := range []string{"darwin", "windows"} {
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedSyntax,
			Dir:  root,
			Env:  append(os.Environ(), "GOOS="+system, "CGO_ENABLED=0"),
		}, "./...")
		if err != nil || len(loaded) == 0 {
			t.Fatalf("%s: %d packages: %v", system, len(loaded), err)
		}
		for _, p := range loaded {
			for _, problem := range p.Errors {
				t.Errorf("%s: %s: %v", system, strings.TrimPrefix(p.PkgPath, module), problem)
			}
		}
	}
}
