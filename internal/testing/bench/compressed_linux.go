package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"
)

const reader = `
	provider "http" { base_url = %q }
	action "http_request" "get" { expect = result.body != "" }
	behavior "b" {
		step "s" { do = [action.get] }
	}`

// compressed measures the memory that replies take when they come faster than they can be decompressed.
func (b *bench) compressed() error {
	var page bytes.Buffer
	zip := gzip.NewWriter(&page)
	// A bytes.Buffer takes every write.
	_, _ = zip.Write(bytes.Repeat([]byte("<p>text</p>\n"), 9<<20/len("<p>text</p>\n")))
	_ = zip.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(page.Bytes())
	}))
	defer server.Close()

	w, err := b.workspace(fmt.Sprintf(reader, server.URL)+runs("", "arrivals = 60"), b.serverCore, b.toolCore)
	if err != nil {
		return err
	}
	defer w.halt()
	if _, err := w.run("apply", "-auto-approve"); err != nil {
		return err
	}
	b.pause(time.Duration(b.seconds) * time.Second)
	kib, err := w.peakKiB()
	b.atMost("60 replies a second that decompress to 9 MiB, agent and provider", "%.0f MiB", kib/1024, 1024)
	return err
}
