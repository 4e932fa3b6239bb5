//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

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

func TestAnImportedOpenAPIDocumentReadsUntilToldToWrite(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var log []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		log = append(log, fmt.Sprintf("%s %s|%s|%s|%s", r.Method, r.URL.Path, r.URL.Query().Get("q"), r.Header.Get("X-Key"), body))
	}))
	t.Cleanup(server.Close)
	wantRequests := func(want ...string) {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		equal(t, "requests", strings.Join(log, "\n"), strings.Join(want, "\n"))
		log = nil
	}

	w := newEmptyWorkspace(t)
	w.write("spec/api.yaml", strings.Replace(librarySpec, "SERVER", w.target.url, 1))
	w.write("spec/book.yaml", `properties: {id: {readOnly: true}, isbn: {example: 9780000000000000019}, title: {default: "%{if x}"}}`)
	imported := w.run(exitOK, "import", "openapi", "spec/api.yaml")
	imported.prints(`"http://127.0.0.1:8080/v1"`)
	w.write("main.sim.hcl", imported.stdout.String())
	w.wantValidAndFormatted()

	w.env = append(w.env, "SIMLOAD_VAR_key=s3cret", "SIMLOAD_VAR_base_url="+server.URL+"/v1")
	w.apply(exitOK)
	wantRequests("GET /v1/books|${title} & more|s3cret|", "GET /v1/books/2733382000000000049||s3cret|")

	w.write("write.sim.hcl", "behavior \"write\" {\n step \"all\" { do = [action.add_book, action.remove_book] }\n}\n")
	w.run(exitOK, "try", "write")
	wantRequests(`POST /v1/books||s3cret|{"isbn":9780000000000000019,"title":"%{if x}"}`, "DELETE /v1/books/2733382000000000049||s3cret|")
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
