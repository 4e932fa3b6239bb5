//go:build unix

package client

import (
	"strings"
	"syscall"
	"testing"
)

func TestRunningOutOfDescriptorsIsTheGeneratorsFault(t *testing.T) {
	p := start(t, serve(t, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n", true).url, "")
	// The provider needs descriptors to begin serving, and an answer shows that it has.
	if r := p.Do(call(1, "")); r.ErrorKind != "" {
		t.Fatal(r)
	}
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) }()
	if r := p.Do(call(1, "")); r.ErrorKind != "generator_no_descriptors" || !strings.Contains(r.Error, "ulimit -n") {
		t.Error(r)
	}
}
