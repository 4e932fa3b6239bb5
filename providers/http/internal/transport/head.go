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
// net/textproto takes most of them, but would add a tenth to the CPU of a request.

const maxHeaderBytes = httptext.MaxHeaderBytes

// input is what a connection reads with.
type input struct {
	*bufio.Reader
	// text holds the headers of the last head, and lines says where each is in it.
	text  []byte
	lines []span
	// contentType is the last one that was kept.
	contentType string
}

type span struct{ start, end int }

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
	in.text, err = in.appendLine(in.text[:0])
	if err != nil {
		return status{}, err
	}
	s, err := parseStatus(in.text)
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
			return dst[:start+len(trimLineEnd(dst[start:]))], nil
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// readFields reads lines up to an empty one. It copies all that is buffered at once, which is quicker than a line at a time.
func (in *input) readFields() error {
	in.text, in.lines = in.text[:0], in.lines[:0]
	for start, searched := 0, 0; ; {
		length := bytes.IndexByte(in.text[searched:], '\n')
		if length < 0 {
			searched = len(in.text)
			if err := in.copyBuffered(); err != nil {
				return err
			}
			continue
		}
		next := searched + length + 1
		end := len(trimLineEnd(in.text[start:next])) + start
		if end == start {
			return in.endFields(next)
		}
		in.addLine(start, end)
		start, searched = next, next
	}
}

// copyBuffered passes over what has been copied to text, and copies what comes next.
func (in *input) copyBuffered() error {
	if len(in.text) > maxHeaderBytes {
		return errHeadersTooLarge
	}
	if len(in.text) > 0 {
		_, _ = in.Discard(in.Buffered())
	}
	if _, err := in.Peek(1); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	buffered, _ := in.Peek(in.Buffered())
	in.text = append(in.text, buffered...)
	return nil
}

// addLine notes a line of text. One that starts with a space or a tab continues the line before it.
func (in *input) addLine(start, end int) {
	folded := len(in.lines) > 0 && (in.text[start] == ' ' || in.text[start] == '\t')
	if !folded {
		in.lines = append(in.lines, span{start, end})
		return
	}
	last := &in.lines[len(in.lines)-1]
	for i := last.end; i <= start; i++ {
		in.text[i] = ' '
	}
	last.end = end
}

// endFields leaves in the reader what text has from end on, which is the start of the body.
func (in *input) endFields(end int) error {
	_, _ = in.Discard(in.Buffered() - len(in.text[end:]))
	switch {
	case end > maxHeaderBytes:
		return errHeadersTooLarge
	case bytes.IndexByte(in.text[:end], 0) >= 0:
		return errMalformed
	}
	return nil
}

// trimLineEnd removes a line feed, and any carriage returns before it.
func trimLineEnd(line []byte) []byte {
	end := len(line) - 1
	for end > 0 && line[end-1] == '\r' {
		end--
	}
	return line[:end]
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
		for _, s := range in.lines {
			line := in.text[s.start:s.end]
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

// trim removes spaces and tabs. It runs for every header, and bytes.Trim would build a character set each time.
func trim(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	return text
}
