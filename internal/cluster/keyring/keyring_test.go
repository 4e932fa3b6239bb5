package keyring_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/testing/fuzztest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sealedBy(text string) []byte { return must(must(keyring.Parse(text)).Seal([]byte("data"))) }

func TestAnyListedKeyOpensAndNoOtherDoes(t *testing.T) {
	a, b, c := must(keyring.Generate()), must(keyring.Generate()), must(keyring.Generate())
	sealed := sealedBy(a + ", " + b)
	for _, text := range []string{a, b, c + "\n" + b} {
		if data, err := keyring.New(text, "").Open(sealed); string(data) != "data" {
			t.Errorf("got %q (%v)", data, err)
		}
	}
	_, err := keyring.New(c, "").Open(sealed)
	if !keyring.IsKeyError(err) || !strings.Contains(err.Error(), "the key in SIMLOAD_KEY does not open it") {
		t.Errorf("another key gave %v", err)
	}
	sealed[len(sealed)-1] ^= 1
	if _, err := keyring.New(a, "").Open(sealed); err == nil || keyring.IsKeyError(err) {
		t.Errorf("damaged data gave %v", err)
	}
}

func TestAKeyFileOpensAsItIsReallySaved(t *testing.T) {
	key, name := must(keyring.Generate()), filepath.Join(t.TempDir(), "key")
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(key + "\r\n"))
	for _, text := range []string{
		key, "\ufeff" + key + "\r\n", "# created: today\n# public key: age1x\n" + key + "\n",
		" " + key + " # ours\n\n", "# ours\r" + key + "\r", utf16,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := keyring.New("", name).Open(sealedBy(key)); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestAKeyThatCannotBeUsedIsNamedAndNeverReplaced(t *testing.T) {
	home, key := t.TempDir(), must(keyring.Generate())
	t.Setenv("XDG_CONFIG_HOME", home)
	for want, k := range map[string]*keyring.Keyring{
		"SIMLOAD_KEY cannot be used: its key number 2 is cut short": keyring.New(key+","+key[:40], ""),
		"SIMLOAD_KEY cannot be used: it holds no key":               keyring.New("# nothing", ""),
		"SIMLOAD_KEY_FILE cannot be used: open":                     keyring.New("", filepath.Join(home, "missing")),
		"it holds a key, and not the name of a file":                keyring.New("", key),
	} {
		_, err := k.Ensure()
		if !keyring.IsKeyError(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), key[16:40]) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if created := must(os.ReadDir(home)); len(created) > 0 {
		t.Errorf("%v was made", created)
	}
}

func TestProcessesThatStartTogetherMakeOneKey(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("HOME", home)
	waiting := keyring.New("", "")
	if _, err := waiting.Keys(); !keyring.IsKeyError(err) {
		t.Fatalf("before any key, got %v", err)
	}
	texts := make([]string, 8)
	var group sync.WaitGroup
	for i := range texts {
		group.Go(func() {
			k := keyring.New("", "")
			must(k.Ensure())
			texts[i] = must(k.Keys()).Text()
		})
	}
	group.Wait()
	for _, text := range texts {
		if _, err := waiting.Open(sealedBy(text)); err != nil {
			t.Error(err)
		}
	}
}

// FuzzParse checks that no error quotes a key, and that parsed keys survive a round trip.
func FuzzParse(f *testing.F) {
	key := must(keyring.Generate())
	fuzztest.Run(f, 300, []string{key, "# one\r\n" + key + "," + key + "\n"}, func(t *testing.T, text string) {
		keys, err := keyring.Parse(text)
		if err != nil && strings.Contains(err.Error(), key[20:30]) {
			t.Fatalf("the error quotes the key: %v", err)
		}
		if err == nil && must(keyring.Parse(keys.Text())).Text() != keys.Text() {
			t.Fatalf("%q does not read the same again", text)
		}
	})
}
