//go:build unix

package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestImportPrintsNoOddlyNamedSecretAndListsItsVariables(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- r.Header.Get("X-Gate") + " " + string(body)
	}))
	defer server.Close()
	w := newEmptyWorkspace(t)

	c := w.imports("curl", server.URL+"/login", "-H", "X-Gate: recorded-1", "--json", `{"senha":"recorded-2","user":"bo","zauber":"recorded-3"}`)
	equal(t, "secrets printed", strings.Count(c.stdout.String()+c.stderr.String(), "recorded"), 0)
	c.complains(
		`var.gate stands for a value in the header "X-Gate" of action.post_login`,
		`var.senha stands for a value in the field "senha"`, `var.zauber stands for a value in the field "zauber"`,
	)
	w.wantValidAndFormatted()

	w.env = append(w.env, "SIMLOAD_VAR_base_url="+server.URL, "SIMLOAD_VAR_gate=a", "SIMLOAD_VAR_senha=b", "SIMLOAD_VAR_zauber=c")
	w.run(exitOK, "try", "imported")
	equal(t, "the request", <-seen, `a {"senha":"b","user":"bo","zauber":"c"}`)
}

// selfSignedServer returns its URL, and the count of the requests that it has served.
func selfSignedServer(t *testing.T) (string, *atomic.Int64) {
	served := new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // a refused handshake is expected
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, served
}

func TestImportedInsecureFlagAffectsOneHost(t *testing.T) {
	t.Parallel()
	laxURL, lax := selfSignedServer(t)
	strictURL, strict := selfSignedServer(t)
	w := newEmptyWorkspace(t)

	w.imports("curl", "curl -k https://lax.test/a\ncurl https://strict.test/b").complains("The certificate of lax.test is not checked")
	w.wantValidAndFormatted()

	w.env = append(w.env, "SIMLOAD_VAR_base_url="+laxURL, "SIMLOAD_VAR_strict_test_url="+strictURL)
	w.run(exitFailed, "try", "imported").says("certificate")
	equal(t, "requests to the host with -k", lax.Load(), 1)
	equal(t, "requests to the host without", strict.Load(), 0)
}
