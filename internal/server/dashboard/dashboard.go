// Package dashboard renders a view in a browser: as the live dashboard, which polls the API, and as
// a single-file HTML report, which embeds the view. Both use the same script and style sheet.
package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"github.com/simload/simload/internal/server/view"
)

//go:embed page.html icon.svg script/*.js style/*.css uplot
var files embed.FS

// The JavaScript files are concatenated into one scope. They only declare things, so their order does not matter.
var (
	script = sync.OnceValue(func() string {
		return "/*! uPlot\n" + concatFiles("uplot/LICENSE") + "*/\n" + concatFiles("uplot/*.js", "script/*.js")
	})
	style     = sync.OnceValue(func() string { return concatFiles("uplot/*.css", "style/*.css") })
	templates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(files, "page.html")) })
)

func concatFiles(patterns ...string) string {
	var joined strings.Builder
	for _, pattern := range patterns {
		names, _ := fs.Glob(files, pattern) // the patterns are constant
		for _, name := range names {
			text, _ := files.ReadFile(name) // just listed
			// A browser drops the CR of a Windows checkout before it checks the policy's hash.
			joined.WriteString(strings.ReplaceAll(string(text), "\r\n", "\n") + "\n")
		}
	}
	return joined.String()
}

// WriteReport writes run as one HTML file, with a Content Security Policy that lets it fetch nothing.
func WriteReport(w io.Writer, run view.Run) error {
	const policy = "default-src 'none'; base-uri 'none'; script-src %s; style-src %s"
	return templates().ExecuteTemplate(w, "report", struct {
		Run    view.Run
		Policy string
		Script template.JS
		Style  template.CSS
	}{
		Run:    run,
		Policy: fmt.Sprintf(policy, hashSource(script()), hashSource(style())),
		Script: template.JS(script()),
		Style:  template.CSS(style()),
	})
}

// hashSource returns the Content Security Policy source that allows exactly this inline text.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Handler serves the dashboard's page at / and its files under /assets/. None contains any data, and nothing is inline,
// so a policy of default-src 'self' is enough.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = templates().ExecuteTemplate(w, "dashboard", nil) // fails only if the browser has disconnected
	})
	mux.Handle("GET /assets/page.js", asset("text/javascript", script))
	mux.Handle("GET /assets/page.css", asset("text/css", style))
	mux.Handle("GET /assets/icon.svg", asset("image/svg+xml", func() string { return concatFiles("icon.svg") }))
	return mux
}

func asset(kind string, text func() string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind+"; charset=utf-8")
		_, _ = io.WriteString(w, text()) // fails only if the browser has disconnected
	}
}
