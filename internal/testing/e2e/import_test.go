//go:build unix

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// runImport saves what an import prints as the whole configuration.
func (w *workspace) runImport(args ...string) *command {
	w.t.Helper()
	c := w.run(exitOK, append([]string{"import"}, args...)...)
	w.write("main.sim.hcl", c.stdout.String())
	return c
}

func TestInitWritesAStarterThatRuns(t *testing.T) {
	t.Parallel()
	w := newEmptyWorkspace(t)
	w.run(exitOK, "init").prints("Wrote main.sim.hcl", "simload apply", ".gitignore")
	w.run(exitOK, "fmt", "-check")
	w.run(exitOK, "plan").prints("Sends to: http://127.0.0.1:8080", "50 arrivals")

	w.replaceIn("main.sim.hcl", `"10s"`, `"1s"`)
	w.replaceIn("main.sim.hcl", "p95 < 500", "p95 < 30000") // a busy machine is no failure
	edited := w.read("main.sim.hcl")
	w.run(exitOK, "init").prints("Nothing to install")
	equal(t, "the file after a second init", w.read("main.sim.hcl"), edited)
	w.apply(exitOK, "-var", "base_url="+w.target.url)
	equal(t, "requests", w.target.count("/"), 5)
}

// tokenShop accepts only the tokens and ids that it made for that very visitor.
type tokenShop struct {
	mu     sync.Mutex
	visits map[string]map[string]string // by cookie
	served map[string]int
}

func (s *tokenShop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var v map[string]string
	if cookie, err := r.Cookie("visit"); err == nil {
		v = s.visits[cookie.Value]
	}
	body, _ := io.ReadAll(r.Body)
	request, bearer := r.Method+" "+r.URL.Path, r.Header.Get("Authorization") == "Bearer "+v["token"]
	switch {
	case request == "GET /login" && v == nil:
		id := rand.Text()
		s.visits[id] = map[string]string{
			"csrf": rand.Text(), "token": rand.Text(), "order": fmt.Sprint(2733382000000000049 + len(s.visits)),
		}
		http.SetCookie(w, &http.Cookie{Name: "visit", Value: id})
		_, _ = fmt.Fprintf(w, `<input type="hidden" name="csrf" value="%s">`, s.visits[id]["csrf"])
	case v != nil && request == "POST /login" && string(body) == "csrf="+v["csrf"]+"&password=fresh":
		http.Redirect(w, r, "/me", http.StatusSeeOther)
	case v != nil && request == "GET /me":
		_, _ = fmt.Fprintf(w, `{"auth": {"token": %q}}`, v["token"])
	case bearer && request == "POST /orders":
		w.Header().Set("Location", "/orders/"+v["order"])
		w.WriteHeader(http.StatusCreated)
	case bearer && request == "PUT /orders/"+v["order"]+"/pay" && string(body) == `{"note":"${x}","order":`+v["order"]+`}`:
		request = "paid"
	default:
		request = "refused " + request
		w.WriteHeader(http.StatusForbidden)
	}
	s.served[request]++
}

func TestImportedHARRunsOnFreshTokens(t *testing.T) {
	t.Parallel()
	w := newEmptyWorkspace(t)
	shop := &tokenShop{visits: map[string]map[string]string{}, served: map[string]int{}}
	serverURL := startServer(t, shop)
	har, err := filepath.Abs("testdata/visit.har")
	must(t, err)

	w.runImport("har", har).complains("1 request for static files", "sensitive variables: password.")
	equal(t, "recorded secrets in the output", strings.Count(w.read("main.sim.hcl"), "stale"), 0)
	w.run(exitOK, "fmt", "-check")
	w.run(exitOK, "validate")
	w.replaceIn("main.sim.hcl", "total_sessions      = 1", "total_sessions = 3")
	w.apply(exitOK, "-var", "base_url="+serverURL, "-var", "password=fresh")

	shop.mu.Lock()
	defer shop.mu.Unlock()
	want := map[string]int{"GET /login": 3, "POST /login": 3, "GET /me": 3, "POST /orders": 3, "paid": 3}
	if !maps.Equal(shop.served, want) {
		t.Errorf("the shop served %v, want %v", shop.served, want)
	}
}

// canonicalRequest describes a request without what may differ between clients: the order of fields, and a boundary.
func canonicalRequest(r *http.Request) string {
	kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), "; boundary")
	seen := []any{r.Method, r.URL.EscapedPath(), r.URL.Query(), kind}
	for _, name := range []string{"Accept", "Authorization", "Cookie", "X-Note"} {
		seen = append(seen, r.Header.Values(name))
	}
	if form, err := r.MultipartReader(); err == nil {
		for p, err := form.NextPart(); err == nil; p, err = form.NextPart() {
			content, _ := io.ReadAll(p)
			seen = append(seen, p.FormName(), p.FileName(), p.Header.Get("Content-Type"), content)
		}
		return fmt.Sprintf("%q", seen)
	}
	body, _ := io.ReadAll(r.Body)
	var decoded any
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.UseNumber()
	if decoder.Decode(&decoded) == nil {
		body, _ = json.Marshal(decoded)
	}
	return fmt.Sprintf("%q", append(seen, body))
}

func TestImportedCurlSendsWhatCurlDoes(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("curl")
	requireTool(t, err, "curl")
	seen := make(chan string, 1)
	serverURL := startServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen <- canonicalRequest(r)
	}))
	w := newEmptyWorkspace(t)
	w.env = append(w.env, "SIMLOAD_VAR_base_url="+serverURL, "SIMLOAD_VAR_username=ada", "SIMLOAD_VAR_password=p:w",
		"SIMLOAD_VAR_cookie_sid=abc")
	must(t, os.WriteFile(filepath.Join(w.dir, "a.png"), []byte("\x89PNG\x00\xff"), 0o600))

	for _, args := range [][]string{
		{"/a%2Fb/$%7Bx%7D?q=a+b&r=%25%7B", "-sXDELETE", "-H", "X-Note: ${a} %{b} $${c}", "-u", "ada:p:w", "-b", "sid=abc"},
		{"/json", "-H", "Content-Type: application/json", "--data-raw",
			`{"${k}": [null, 123456789012345678901234567890, 0.1], "for": {"a": null}}`},
		{"/exact", "-H", "Content-Type: application/json", "-d",
			"{\"e\u0301\": \"\u212b\", \"n\": 0.12345678901234567890123}"},
		{"/form", "-d", "a=1", "--data-urlencode", "a=e\u0301&", "-d", "password=p%3Aw"},
		{"/query?flag", "-G", "-d", "a=1", "-d", "a=2"},
		{"/numbers", "--json", numbersAsWritten},
		{"/lists?t=b&t=a", "-F", "a=2", "-F", "a=1", "-F", "file=@a.png", "-F", "file=@a.png;filename=b.png"},
		{"/text", "-d", "just %{ text\r\n"},
		{"/upload", "-F", "a=b", "-F", "file=@a.png"},
		{"/file/", "-T", "a.png"},
	} {
		args[0] = serverURL + args[0]
		curl := exec.Command("curl", append([]string{"-q", "--noproxy", "*"}, args...)...)
		curl.Dir, curl.Env = w.dir, w.env
		mustRun(t, curl)
		want := <-seen
		w.runImport(append([]string{"curl"}, args...)...)
		equal(t, "requests sent by importing", len(seen), 0)
		w.run(exitOK, "try", "imported")
		equal(t, "the request", <-seen, want)
	}
}

func TestImportCurlTakesWholeCommands(t *testing.T) {
	t.Parallel()
	w := newEmptyWorkspace(t)
	const command = "curl -sL 'https://shop.test/a?b=c'"
	want := w.run(exitOK, "-no-color", "import", "curl", "-sL", "https://shop.test/a?b=c").stdout.String()
	equal(t, "from one argument", w.run(exitOK, "import", "curl", command).stdout.String(), want)

	piped := w.command("import", "curl")
	piped.cmd.Stdin = strings.NewReader(command)
	equal(t, "from standard input", piped.start().exits(exitOK).stdout.String(), want)
	w.run(exitOK, "import", "curl", "-help").prints("standard")
	w.run(exitError, "import", "curl", "--ntlm", "shop.test").complains(`"--ntlm" cannot be imported`)
}

const librarySpec = `
openapi: 3.1.0
servers: [{url: "SERVER/v1"}]
security: [{key: []}]
paths:
  /books:
    get:
      operationId: listBooks
      parameters: [{name: q, in: query, example: "${title} & more"}]
    post:
      operationId: addBook
      requestBody: {content: {application/json: {schema: {$ref: "book.yaml"}}}}
  /books/{id}:
    parameters: [{name: id, in: path, example: 2733382000000000049}]
    get: {operationId: getBook}
    delete: {operationId: removeBook}
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
`

func TestAnImportedOpenAPIDocumentOnlyReadsByDefault(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var log []string
	serverURL := startServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		log = append(log,
			fmt.Sprintf("%s %s|%s|%s|%s", r.Method, r.URL.Path, r.URL.Query().Get("q"), r.Header.Get("X-Key"), body))
	}))
	wantRequests := func(want ...string) {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		equal(t, "requests", strings.Join(log, "\n"), strings.Join(want, "\n"))
		log = nil
	}

	w := newEmptyWorkspace(t)
	w.write("spec/api.yaml", strings.Replace(librarySpec, "SERVER", w.target.url, 1))
	w.write("spec/book.yaml",
		`properties: {id: {readOnly: true}, isbn: {example: 9780000000000000019}, title: {default: "%{if x}"}}`)
	imported := w.run(exitOK, "import", "openapi", "spec/api.yaml")
	imported.prints(`"http://127.0.0.1:8080/v1"`)
	w.write("main.sim.hcl", imported.stdout.String())
	w.wantValidAndFormatted()

	w.env = append(w.env, "SIMLOAD_VAR_key=s3cret", "SIMLOAD_VAR_base_url="+serverURL+"/v1")
	w.apply(exitOK)
	wantRequests("GET /v1/books|${title} & more|s3cret|", "GET /v1/books/2733382000000000049||s3cret|")

	w.write("write.sim.hcl", "behavior \"write\" {\n step \"all\" { do = [action.add_book, action.remove_book] }\n}\n")
	w.run(exitOK, "try", "write")
	wantRequests(`POST /v1/books||s3cret|{"isbn":9780000000000000019,"title":"%{if x}"}`,
		"DELETE /v1/books/2733382000000000049||s3cret|")
	w.target.wantUntouched()
}

func TestImportingOpenAPIFetchesNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("api.yaml", librarySpec)
	w.write("book.yaml", fmt.Sprintf("$ref: %q", w.target.url+"/book.yaml"))
	c := w.run(exitError, "import", "openapi", "api.yaml")
	c.complains("book.yaml", "fetches nothing")
	equal(t, "standard output", c.stdout.String(), "")
	w.target.wantUntouched()
}

func TestImportPrintsNoOddlyNamedSecretAndListsItsVariables(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	serverURL := startServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- r.Header.Get("X-Gate") + " " + string(body)
	}))
	w := newEmptyWorkspace(t)

	c := w.runImport("curl", serverURL+"/login", "-H", "X-Gate: recorded-1", "--json",
		`{"senha":"recorded-2","user":"bo","zauber":"recorded-3"}`)
	equal(t, "secrets printed", strings.Count(c.output(), "recorded"), 0)
	c.complains(
		`var.gate stands for a value in the header "X-Gate" of action.post_login`,
		`var.senha stands for a value in the field "senha"`, `var.zauber stands for a value in the field "zauber"`,
	)
	w.wantValidAndFormatted()

	w.env = append(w.env, "SIMLOAD_VAR_base_url="+serverURL, "SIMLOAD_VAR_gate=a", "SIMLOAD_VAR_senha=b",
		"SIMLOAD_VAR_zauber=c")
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

	w.runImport("curl", "curl -k https://lax.test/a\ncurl https://strict.test/b").
		complains("The certificate of lax.test is not checked")
	w.wantValidAndFormatted()

	w.env = append(w.env, "SIMLOAD_VAR_base_url="+laxURL, "SIMLOAD_VAR_strict_test_url="+strictURL)
	w.run(exitFailed, "try", "imported").says("certificate")
	equal(t, "requests to the host with -k", lax.Load(), 1)
	equal(t, "requests to the host without", strict.Load(), 0)
}
