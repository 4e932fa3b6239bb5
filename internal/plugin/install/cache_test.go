package install

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/hclspec"
)

func TestCacheAcceptsOnlyThePlansBinary(t *testing.T) {
	shelf, r := Cache(t.TempDir()), hclspec.RequiredProvider{Name: "queue"}
	cached := shelf.Binary(r, fmt.Sprintf("%x", sha256.Sum256([]byte("meant"))))
	if err := shelf.Write(cached, strings.NewReader("other")); !errors.Is(err, errChecksum) {
		t.Errorf("receiving another binary: %v", err)
	}
	if left, _ := os.ReadDir(string(shelf)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	folder := t.TempDir()
	for _, content := range []string{"another", "meant"} {
		if err := os.WriteFile(filepath.Join(folder, content), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		found, err := shelf.AddFromFolder(r, cached.Checksum, folder)
		if want := content == "meant"; err != nil || found != want || (cached.Verify() == nil) != want {
			t.Errorf("with %q in the folder: found %v, %v", content, found, err)
		}
	}
}
