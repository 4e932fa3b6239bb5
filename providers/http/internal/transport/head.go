package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/simload/simload/providers/internal/httptext"
)

// The parsers of net/http and fasthttp refuse or misread heads that browsers and curl read.
// net/textproto does not, but it would add a tenth to the CPU of a request.

const maxHeaderBytes = httptext.MaxHeaderBytes

// input is what a connection reads with.
type input struct {
	*bufio.Reader
	// lines holds the header lines of the last head, unfolded and without their ends. Each ends at one of ends.
	lines []byte
	ends  []int
	// contentType is the last one that was kept.
	contentType string
}

// status is a response's first line.
type status struct {
	code   int
	http10 bool
}

// readHead reads a status line and the header lines after it.
func (in *input) readHead() (status, error) {
	err := in.skipEmptyLines()
	if err != nil {
		return status{}, err
	}
	in.lines, err = in.appendLine(in.lines[:0])
	if err != nil {
		return status{}, err
	}
	s, err := parseStatus(in.lines)
	if err != nil {
		return status{}, err
	}
	return s, in.readFields()
}

// skipEmptyLines passes the line end that some servers add to a body. It
// refuses another protocol at its first byte, since no line end may ever come.
func (in *input) skipEmptyLines() error {
	for range maxHeaderBytes {
		next, err := in.Peek(1)
		if err != nil {
			return err
		}
		switch next[0] {
		case 'H', 'h':
			return nil
		case '\r', '\n':
			_, _ = in.Discard(1)
		default:
			return errMalformed
		}
	}
	return errMalformed
}

// appendLine appends a line without its end, which is a line feed with or without a carriage return.
func (in *input) appendLine(dst []byte) ([]byte, error) {
	start := len(dst)
	for {
		piece, err := in.ReadSlice('\n')
		dst = append(dst, piece...)
		switch {
		case len(dst) > maxHeaderBytes:
			return nil, errHeadersTooLarge
		case err == nil:
			end := len(dst) - 1
			for end > start && dst[end-1] == '\r' {
				end--
			}
			return dst[:end], nil
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// readFields reads lines up to an empty one. A line that starts with a space or a tab continues the one before it.
func (in *input) readFields() (err error) {
	in.lines, in.ends = in.lines[:0], in.ends[:0]
	for {
		start := len(in.lines)
		in.lines, err = in.appendLine(in.lines)
		if err != nil {
			return err
		}
		line := in.lines[start:]
		switch {
		case len(line) == 0 && bytes.IndexByte(in.lines, 0) >= 0:
			return errMalformed
		case len(line) == 0:
			return nil
		case start > 0 && (line[0] == ' ' || line[0] == '\t'):
			line[0] = ' '
			in.ends[len(in.ends)-1] = len(in.lines)
		default:
			in.ends = append(in.ends, len(in.lines))
		}
	}
}

// parseStatus reads "HTTP/1.1 200 OK". The reason is optional, and any version but 1.0 is read as 1.1.
func parseStatus(line []byte) (status, error) {
	const prefix = "HTTP/"
	version, rest, _ := bytes.Cut(line, []byte(" "))
	if len(version) <= len(prefix) || !is(version[:len(prefix)], prefix) {
		return status{}, errMalformed
	}
	code := 0
	for _, digit := range trim(rest) {
		if digit < '0' || digit > '9' || code > 999 {
			break
		}
		code = 10*code + int(digit-'0')
	}
	if code < 100 || code > 999 {
		return status{}, errMalformed
	}
	return status{code: code, http10: string(version[len(prefix):]) == "1.0"}, nil
}

// fields yields the name and the value of each header of the last head. A line with no name is skipped, as in a browser.
func (in *input) fields() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		start := 0
		for _, end := range in.ends {
			line := in.lines[start:end]
			start = end
			colon := bytes.IndexByte(line, ':')
			if colon > 0 && !yield(trim(line[:colon]), trim(line[colon+1:])) {
				return
			}
		}
	}
}

// headers returns those of the last head.
func (in *input) headers() (all []Field) {
	for name, value := range in.fields() {
		all = append(all, Field{string(bytes.ToLower(name)), string(value)})
	}
	return all
}

// members yields the parts of a header's value that commas separate.
func members(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := true; more; {
			var member []byte
			member, value, more = bytes.Cut(value, []byte(","))
			if !yield(trim(member)) {
				return
			}
		}
	}
}

// is compares without regard to case.
func is(text []byte, word string) bool {
	return len(text) == len(word) && (string(text) == word || bytes.EqualFold(text, []byte(word)))
}

// trim removes spaces and tabs. bytes.Trim takes several times as long.
func trim(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	return text
}
