// Package httptext checks and writes the parts of an HTTP message that
// a request and a WebSocket's handshake have in common.
package httptext

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/providers/internal/network"
)

// RunHeader carries the run's id, which marks a request as a test.
const RunHeader = "X-Simload-Run"

// MaxHeaderBytes bounds the headers of a response, as curl does.
const MaxHeaderBytes = 300 << 10

// ErrControl is the rule for a header's value.
var ErrControl = errors.New("must not hold a line break or another control character")

// Token is an argument that goes into a header's value.
type Token string

// Validate refuses what would end the header.
func (t Token) Validate() error {
	if !httpguts.ValidHeaderFieldValue(string(t)) {
		return ErrControl
	}
	return nil
}

// Headers is an argument that holds headers by name.
type Headers map[string]string

// ownHeaders frame the request or mark it as a test.
var ownHeaders = []string{"Content-Length", "Transfer-Encoding", RunHeader}

// Validate refuses what cannot be sent, and what simload sets itself.
func (h Headers) Validate() error {
	for name, value := range h {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not a valid name for a header", name)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the value of %s %w", name, ErrControl)
		}
		for _, own := range ownHeaders {
			if strings.EqualFold(name, own) {
				return fmt.Errorf("simload sets %s itself; leave it out", own)
			}
		}
	}
	return nil
}

// Join adds an action's path to that of base_url. Neither is cleaned.
func Join(base, path string) string {
	switch {
	case path == "" || path[0] == '?':
		return base + path
	case path[0] == '/':
		return strings.TrimSuffix(base, "/") + path
	}
	return strings.TrimSuffix(base, "/") + "/" + path
}

// Target makes a path and query fit for a request line, and escapes only what cannot stand in one.
func Target(target string) string {
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	illegal := func(r rune) bool { return r <= ' ' || r >= 0x7f || r == '#' }
	if !strings.ContainsFunc(target, illegal) {
		return target
	}
	var escaped []byte
	for _, c := range []byte(target) {
		if illegal(rune(c)) {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// AppendSortedKeys lets its callers keep the keys on the stack.
func AppendSortedKeys[V any](dst []string, m map[string]V) []string {
	for key := range m {
		dst = append(dst, key)
	}
	slices.Sort(dst)
	return dst
}

// Rejection is the failure for a status. It quotes neither the URL nor the response, which may hold secrets.
func Rejection(status int) error {
	code := strconv.Itoa(status)
	return network.Refusal("status_"+code, strings.TrimSpace("the target answered "+code+" "+http.StatusText(status)))
}
