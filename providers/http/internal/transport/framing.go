package transport

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// These values replace the length of a body that has no Content-Length.
const (
	chunked    = -1
	untilClose = -2
)

// framing is what a response's headers say about where its body ends, and about reusing the connection (RFC 9112, 6.3
// and 9.3).
type framing struct {
	// contentLength is the value of that header, or untilClose.
	contentLength int
	badLength     bool
	chunked       bool
	// codings are the other transfer codings, joined with commas.
	codings          string
	close, keepAlive bool
	// timeout is how long the server keeps an idle connection open. It is valid if hasTimeout is set.
	timeout    time.Duration
	hasTimeout bool
}

// addHeader updates f from one header.
func (f *framing) addHeader(name, value []byte) {
	switch {
	case equalFold(name, "Content-Length"):
		f.parseLength(value)
	case equalFold(name, "Transfer-Encoding"):
		f.parseCodings(value)
	case equalFold(name, "Connection"), equalFold(name, "Proxy-Connection"):
		for option := range splitList(value) {
			f.close = f.close || equalFold(option, "close")
			f.keepAlive = f.keepAlive || equalFold(option, "keep-alive")
		}
	case equalFold(name, "Keep-Alive"):
		f.parseTimeout(value)
	}
}

// parseLength accepts a repeated length, but not two different ones.
func (f *framing) parseLength(value []byte) {
	for member := range splitList(value) {
		length, err := strconv.Atoi(string(member))
		if err != nil || length < 0 || f.contentLength != untilClose && f.contentLength != length {
			f.badLength = true
		}
		f.contentLength = length
	}
}

func (f *framing) parseCodings(value []byte) {
	for coding := range splitList(value) {
		if equalFold(coding, "chunked") {
			f.chunked = true
		} else if len(coding) > 0 && !equalFold(coding, "identity") {
			f.codings = joinList(f.codings, string(coding))
		}
	}
}

func (f *framing) parseTimeout(value []byte) {
	for parameter := range splitList(value) {
		name, number, _ := bytes.Cut(parameter, []byte("="))
		if !equalFold(trim(name), "timeout") {
			continue
		}
		seconds, err := strconv.ParseUint(string(bytes.Trim(number, " \t\"")), 10, 31)
		if err == nil {
			f.timeout, f.hasTimeout = time.Duration(seconds)*time.Second, true
		}
	}
}

// length returns the length of a response that has a body.
func (f *framing) length() (int, error) {
	switch {
	case f.chunked:
		return chunked, nil
	case f.badLength:
		return 0, errBadLength
	}
	return f.contentLength, nil
}

// keepsAlive reports whether the server keeps the connection open after the response.
func (f *framing) keepsAlive(s statusLine) bool { return !f.close && (f.keepAlive || !s.http10) }

func joinList(list, member string) string {
	if list == "" {
		return member
	}
	return list + "," + member
}

// chunkedBody reads a chunked body and its trailers. net/http's reader is not used because it refuses a space before an
// extension and a bare line feed, which browsers and curl accept.
type chunkedBody struct {
	in *responseReader
	// left counts the bytes of the current chunk that are still to be read.
	left  uint64
	begun bool
	ended bool
}

func (b *chunkedBody) Read(p []byte) (int, error) {
	if b.left == 0 && !b.ended {
		if err := b.nextChunk(); err != nil {
			return 0, err
		}
	}
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.in.Read(p[:min(uint64(len(p)), b.left)])
	b.left -= uint64(n) //nolint:gosec // a count is never negative
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *chunkedBody) nextChunk() error {
	var buffer [32]byte
	if b.begun {
		rest, err := b.in.appendLine(buffer[:0])
		if err != nil {
			return err
		}
		if len(rest) > 0 {
			return errMalformed
		}
	}
	b.begun = true
	line, err := b.in.appendLine(buffer[:0])
	if err != nil {
		return err
	}
	size, _, _ := bytes.Cut(line, []byte(";"))
	b.left, err = strconv.ParseUint(string(trim(size)), 16, 63)
	if err != nil {
		return errMalformed
	}
	if b.left > 0 {
		return nil
	}
	err = b.skipTrailers()
	b.ended = err == nil
	return err
}

// skipTrailers collects the lines only so that the limit on headers applies to them together.
func (b *chunkedBody) skipTrailers() (err error) {
	var trailers []byte
	for {
		before := len(trailers)
		trailers, err = b.in.appendLine(trailers)
		if err != nil || len(trailers) == before {
			return err
		}
	}
}
