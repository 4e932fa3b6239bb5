//go:build unix

package store

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"golang.org/x/text/encoding/unicode"

	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/natstest"
)

func textOf(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	must(t, err)
	return string(text)
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "saved")
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// wantConnectErrorWithout is like wantConnectError, and also requires that the error shows no line of a secret.
func wantConnectErrorWithout(t *testing.T, b state.Backend, want, secret string) {
	t.Helper()
	s, err := Connect(t.Context(), b)
	if err == nil {
		s.Close()
		t.Fatalf("connected, and want %q", want)
	}
	if !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "---") && strings.Contains(err.Error(), line) {
			t.Errorf("the secret shows in: %v", err)
		}
	}
}

func TestFilesWorkAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	authority, options := natstest.NewAuthority(t, "company"), natstest.NewOperator(t, nil).Options()
	client := authority.Client("ada@example.test", time.Now().Add(time.Hour))
	options.Config += "\n" + authority.MutualTLS("verify")
	b := natstest.Single(t, options).Backend("w")
	ending := func(end string) func(string) string {
		return func(text string) string { return strings.ReplaceAll(text, "\n", end) }
	}
	for name, save := range map[string]func(string) string{
		"CRLF": ending("\r\n"), "CR": ending("\r"), "trailing spaces": ending(" \t\n"),
		"indented": ending("\n  "), "double spaced": ending("\n\n"),
		"a byte order mark": func(text string) string { return "\uFEFF" + text },
		"joined":            func(text string) string { return "\uFEFF# ours\r\n\uFEFF" + text },
		"blank lines":       func(text string) string { return "\n" + text + "\r\n\r\n" },
		"no last newline":   func(text string) string { return strings.TrimRight(text, "*\n") },
		"UTF-16": func(text string) string {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text) // it is ASCII
			return text
		},
	} {
		t.Run(name, func(t *testing.T) {
			saved := func(name string) string { return fileWith(t, save(textOf(t, name))) }
			b.CredentialsFile, b.CAFile = saved(options.CredentialsFile), saved(authority.CertFile)
			b.CertFile, b.KeyFile = saved(client.CertFile), saved(client.KeyFile)
			connect(t, b)
		})
	}
}

func TestABadCredentialsFileIsNamed(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		operator := natstest.NewOperator(t, nil)
		b := start(t, operator.Options()).Backend("w")
		good, seed := operator.User(nil)
		text := textOf(t, good)
		_, otherSeed := operator.User(nil)
		expired, _ := operator.User(func(c *jwt.UserClaims) { c.Expires = 1_000_000_000 })
		early, _ := operator.User(func(c *jwt.UserClaims) { c.NotBefore = 9_000_000_000 })
		foreignUser, _ := natstest.NewOperator(t, nil).User(nil)
		for _, c := range []struct{ file, want string }{
			{"", "give credentials_file"},
			{good + ".missing", "user.creds.missing cannot be used: no such file"},
			{t.TempDir(), "is a directory"},
			{fileWith(t, "\r\n"), "it is empty"},
			{fileWith(t, "password = "+seed), "must be text with a NATS user JWT"},
			{fileWith(t, seed), "an nkey seed, but no valid user JWT"},
			{fileWith(t, strings.Replace(text, "eyJ", "eyK", 1)), "an nkey seed, but no valid user JWT"},
			{fileWith(t, text[:strings.Index(text, seed)+30]), "no valid nkey seed"},
			{fileWith(t, strings.Replace(text, seed, otherSeed, 1)), "belong to different users"},
			{expired, "expired at 2001-09-09T01:46:40Z"},
			{early, "is not valid before 2255-03-14"},
			{foreignUser, "is for this server"},
			{text, "not its content"},
			{seed, "not its content"},
			{base64.StdEncoding.EncodeToString([]byte(text)), "not its content"},
		} {
			b.CredentialsFile = c.file
			wantConnectErrorWithout(t, b, c.want, seed)
		}
	})
}

func TestAServerThatIsDownHidesNoRejection(t *testing.T) {
	t.Parallel()
	operator := natstest.NewOperator(t, nil)
	b := natstest.Single(t, operator.Options()).Backend("w")
	b.CredentialsFile, _ = operator.User(func(c *jwt.UserClaims) { c.Expires = 1_000_000_000 })
	b.URLs = append(b.URLs, "nats://"+natstest.FreeAddress(t))
	for range 12 { // the library shuffles the servers
		wantConnectError(t, b, "expired at")
	}
}

func TestARenewedCredentialsFileTakesEffect(t *testing.T) {
	t.Parallel()
	operator, ctx := natstest.NewOperator(t, nil), t.Context()
	servers := natstest.Single(t, operator.Options())
	b := servers.Backend("w")
	s := connect(t, b)
	expired, _ := operator.User(func(c *jwt.UserClaims) { c.Expires = 1_000_000_000 })
	must(t, os.Rename(expired, b.CredentialsFile))
	servers.Kill()
	servers.Restart()
	for deadline := time.Now().Add(time.Minute); s.ConnectionRejection() == nil && time.Now().Before(deadline); {
		must(t, s.sleep(ctx, retryPause))
	}
	brief, cancel := context.WithTimeout(ctx, retryPause)
	defer cancel()
	_, err := s.UpdateWorkspace(brief, incrementSerial)
	wantError(t, err, errDisconnected, "expired at 2001-09-09")

	renewed, _ := operator.User(nil)
	must(t, os.Rename(renewed, b.CredentialsFile))
	_, err = s.UpdateWorkspace(ctx, incrementSerial)
	must(t, err)
	must(t, s.ConnectionRejection())
}

func TestABadClientCertificateIsNamed(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		authority, later := natstest.NewAuthority(t, "company"), time.Now().Add(time.Hour)
		config := authority.MutualTLS("verify_and_map") + `authorization { users: [{ user: "ada@example.test" }] }`
		b := start(t, natstest.Options{Config: config}).Backend("w")
		good, unknown := authority.Client("ada@example.test", later), authority.Client("bob@example.test", later)
		expired := authority.Client("ada@example.test", time.Now().Add(-time.Hour))
		foreign := natstest.NewAuthority(t, "other").Client("ada@example.test", later)
		key := textOf(t, good.KeyFile)
		binary, _ := pem.Decode([]byte(textOf(t, good.CertFile)))

		b.CAFile, b.CertFile, b.KeyFile = authority.CertFile, good.CertFile, good.KeyFile
		wantWorking(t, connect(t, b))
		for _, c := range []struct{ cert, key, want string }{
			{"", "", "give cert_file and key_file"},
			{unknown.CertFile, unknown.KeyFile, "must name one of the server's users"},
			{expired.CertFile, expired.KeyFile, "expired at"},
			{foreign.CertFile, foreign.KeyFile, `trusts "CN=other"`},
			{good.CertFile, unknown.KeyFile, "not the key of the first certificate"},
			{good.KeyFile, good.CertFile, "key.pem cannot be used: it holds no whole certificate"},
			{fileWith(t, string(binary.Bytes)), good.KeyFile, "no whole certificate in PEM form"},
			{good.CertFile, good.CertFile, "no whole private key"},
			{good.CertFile, fileWith(t, key[:len(key)/2]), "no whole private key"},
			{good.CertFile, fileWith(t, strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE")[:200]), "has a passphrase"},
			{good.CertFile, good.KeyFile + ".missing", "key.pem.missing cannot be used: no such file"},
			{good.CertFile, key, "not its content"},
		} {
			b.CertFile, b.KeyFile = c.cert, c.key
			wantConnectErrorWithout(t, b, c.want, key)
		}
	})
}
