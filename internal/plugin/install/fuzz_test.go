package install

import (
	"bytes"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzLock checks that a lock file is either rejected or can be written again without loss.
func FuzzLock(f *testing.F) {
	lock := Lock{Entries: []Entry{
		{Name: "bank", Version: "1.0", Path: "bin/${bank}", SHA256: map[string]string{"linux_amd64": "ab12"}},
		{Name: "shop", Version: "v1.2.0", Source: "example.com/shop", Requested: "latest", Sum: "h1:abc="},
	}}
	fuzztest.Run(f, 500, [][]byte{lock.Bytes()}, func(t *testing.T, text []byte) {
		lock, err := ParseLock(text)
		if err != nil {
			return
		}
		if again, err := ParseLock(lock.Bytes()); err != nil || len(again.Entries) != len(lock.Entries) ||
			!bytes.Equal(again.Bytes(), lock.Bytes()) {
			t.Fatalf("%+v came back as %+v (%v)", lock, again, err)
		}
	})
}
