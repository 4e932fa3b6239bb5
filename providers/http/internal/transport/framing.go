package transport

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// These stand for the length of a body that has none stated.
const (
	chunked    = -1
	untilClose = -2
)

// framing is what a response's headers say of its body's end and of the connection (RFC 9112, 6.3 and 9.3).
type framing struct {
	// stated is the Content-Length, or untilClose.
	stated    int
	badLength bool
	chunked   bool
	// codings are the other transfer codings, joined with commas.
	codings          string
	close, keepAlive bool
	// timeout is how long the server keeps an idle connection open, if announced is set.
	timeout   time.Duration
	announced bool
}

// note takes in one header.
func (f *framing) note(name, value []byte) {
	switch {
	case is(name, "Content-Length"):
		f.noteLength(value)
	case is(name, "Transfer-Encoding"):
		f.noteCodings(value)
	case is(name, "Connection"), is(name, "Proxy-Connection"):
		for option := range members(value) {
			f.close = f.close || is(option, "close")
			f.keepAlive = f.keepAlive || is(option, "keep-alive")
		}
	case is(name, "Keep-Alive"):
		f.noteTimeout(value)
	}
}

// noteLength accepts a length that is repeated, but not two that differ.
func (f *framing) noteLength(value []byte) {
	for member := range members(value) {
		length, err := strconv.Atoi(string(member))
		if err != nil || length < 0 || f.stated != untilClose && f.stated != length {
			f.badLength = true
		}
		f.stated = length
	}
}

func (f *framing) noteCodings(value []byte) {
	for coding := range members(value) {
		if is(coding, "chunked") {
			f.chunked = true
		} else if len(coding) > 0 && !is(coding, "identity") {
			f.codings = join(f.codings, string(coding))
		}
	}
}

func (f *framing) noteTimeout(value []byte) {
	for parameter := range members(value) {
		name, number, _ := bytes.Cut(parameter, []byte("="))
		if !is(trim(name), "timeout") {
			continue
		}
		seconds, err := strconv.ParseUint(string(bytes.Trim(number, " \t\"")), 10, 31)
		if err == nil {
			f.timeout, f.announced = time.Duration(seconds)*time.Second, true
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
	return f.stated, nil
}

// persists reports whether the server keeps the connection open after the response.
func (f *framing) persists(s status) bool { return !f.close && (f.keepAlive || !s.http10) }

func join(list, member string) string {
	if list == "" {
		return member
	}
	return list + "," + member
}

// chunkedBody reads a chunked body, and its trailers at the end. The reader of net/http
// refuses a space before an extension and a bare line feed, which browsers and curl accept.
type chunkedBody struct {
	in *input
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
