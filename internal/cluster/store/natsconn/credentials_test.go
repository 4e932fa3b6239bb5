//go:build unix

package natsconn

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
	"github.com/simload/simload/internal/testing/natstest"
)

func TestACredentialsFileMayBeInTheHomeFolder(t *testing.T) {
	file, _ := natstest.NewOperator(t, nil).User(nil)
	t.Setenv("HOME", filepath.Dir(file))
	for _, name := range []string{"~/user.creds", "$HOME/user.creds"} {
		if _, err := loadUser(name); err != nil {
			t.Error(err)
		}
	}
}

// FuzzCredentials checks that no input makes the client send a seed to the server as its JWT.
func FuzzCredentials(f *testing.F) {
	// Only the text's shape matters to the search, so its keys may differ from run to run.
	file, seed := natstest.NewOperator(f, nil).User(nil)
	text, err := os.ReadFile(file)
	if err != nil {
		f.Fatal(err)
	}
	fuzztest.Run(f, 500, [][]byte{text, []byte(seed)}, func(t *testing.T, data []byte) {
		if user, problem := parseUser(data); strings.Contains(user.token+problem, seed) || problem == "" && user.key == nil {
			t.Fatalf("got the token %q and the problem %q", user.token, problem)
		}
	})
}
