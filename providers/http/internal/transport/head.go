package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/simload/simload/providers/internal/httptext"
)

// This file parses a response's head: its status line and headers. The parsers of net/http and fasthttp refuse or
// misread heads that browsers and curl accept. net/textproto accepts most of them, but would add a tenth to the CPU
// cost of a request.

const maxHeaderBytes = httptext.MaxHeaderBytes

// responseReader is a connection's read buffer, with the state of the parser.
type responseReader struct {
	*bufio.Reader
	// text holds the headers of the last head, and lines the position of each header in text.
	text        []byte
	lines       []span
	contentType string // the last Content-Type that was returned, kept to avoid allocating an equal string
}

type span struct{ start, end int }

// statusLine is a response's first line.
type statusLine struct {
	code   int
	http10 bool
}

// readHead reads a status line and the header lines after it.
func (in *responseReader) readHead() (statusLine, error) {
	err := in.skipEmptyLines()
	if err != nil {
		return statusLine{}, err
	}
	in.text, err = in.appendLine(in.text[:0])
	if err != nil {
		return statusLine{}, err
	}
	s, err := parseStatus(in.text)
	if err != nil {
		return statusLine{}, err
	}
	return s, in.readFields()
}

// skipEmptyLines skips the line ending that some servers add after a body. It rejects another protocol at its first
// byte, since a line ending may never arrive.
func (in *responseReader) skipEmptyLines() error {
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
func (in *responseReader) appendLine(dst []byte) ([]byte, error) {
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

// readFields reads header lines up to an empty line. Copying the whole buffer at once is faster than copying lines.
func (in *responseReader) readFields() error {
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

// copyBuffered discards the buffered bytes that are in text already, and appends the next ones to text.
func (in *responseReader) copyBuffered() error {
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

// addLine records the position of a header line. A line that starts with a space or a tab continues the previous one.
func (in *responseReader) addLine(start, end int) {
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

// endFields consumes the head, which ends at text[end], and leaves the start of the body in the read buffer.
func (in *responseReader) endFields(end int) error {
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
func parseStatus(line []byte) (statusLine, error) {
	const prefix = "HTTP/"
	version, rest, _ := bytes.Cut(line, []byte(" "))
	if len(version) <= len(prefix) || !equalFold(version[:len(prefix)], prefix) {
		return statusLine{}, errMalformed
	}
	code := 0
	for _, digit := range trim(rest) {
		if digit < '0' || digit > '9' || code > 999 {
			break
		}
		code = 10*code + int(digit-'0')
	}
	if code < 100 || code > 999 {
		return statusLine{}, errMalformed
	}
	return statusLine{code: code, http10: string(version[len(prefix):]) == "1.0"}, nil
}

// fields yields the name and value of each header of the last head. Like a browser, it skips a line with no name.
func (in *responseReader) fields() iter.Seq2[[]byte, []byte] {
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

// headers returns a copy of the last head's headers, with lower-case names.
func (in *responseReader) headers() (fields []Field) {
	for name, value := range in.fields() {
		fields = append(fields, Field{string(bytes.ToLower(name)), string(value)})
	}
	return fields
}

// splitList yields the comma-separated parts of a header's value.
func splitList(value []byte) iter.Seq[[]byte] {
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

func equalFold(text []byte, want string) bool {
	return len(text) == len(want) && (string(text) == want || bytes.EqualFold(text, []byte(want)))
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
