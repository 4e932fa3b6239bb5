// Package dashboard draws a view in a browser: as the dashboard, which polls for it,
// and as a report, which carries it. One script and one style sheet serve both.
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

// The script's files share one scope. They only declare things, so their order is free.
var (
	script = sync.OnceValue(func() string {
		return "/*! uPlot\n" + joined("uplot/LICENSE") + "*/\n" + joined("uplot/*.js", "script/*.js")
	})
	style     = sync.OnceValue(func() string { return joined("uplot/*.css", "style/*.css") })
	templates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(files, "page.html")) })
)

// joined returns the embedded files that match, end to end.
func joined(patterns ...string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		names, _ := fs.Glob(files, pattern) // the patterns are constant
		for _, name := range names {
			text, _ := files.ReadFile(name) // just listed
			// A browser drops the CR of a Windows checkout before it checks a digest.
			all.WriteString(strings.ReplaceAll(string(text), "\r\n", "\n") + "\n")
		}
	}
	return all.String()
}

// WriteReport writes run as one HTML file, whose own policy lets it fetch nothing.
func WriteReport(w io.Writer, run view.Run) error {
	return templates().ExecuteTemplate(w, "report", struct {
		Run    view.Run
		Policy string
		Script template.JS
		Style  template.CSS
	}{
		Run:    run,
		Policy: fmt.Sprintf("default-src 'none'; base-uri 'none'; script-src %s; style-src %s", digest(script()), digest(style())),
		Script: template.JS(script()),
		Style:  template.CSS(style()),
	})
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Handler serves the shell at / and its files under /assets/. None holds any
// data, and none is inline, so a policy of default-src 'self' is enough.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = templates().ExecuteTemplate(w, "dashboard", nil) // the browser has gone
	})
	mux.Handle("GET /assets/page.js", asset("text/javascript", script))
	mux.Handle("GET /assets/page.css", asset("text/css", style))
	mux.Handle("GET /assets/icon.svg", asset("image/svg+xml", func() string { return joined("icon.svg") }))
	return mux
}

func asset(kind string, text func() string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind+"; charset=utf-8")
		_, _ = io.WriteString(w, text()) // the browser has gone
	}
}
