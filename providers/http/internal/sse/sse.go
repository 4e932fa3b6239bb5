// Package sse reads server-sent events, following "Interpreting an event stream" in the WHATWG HTML standard.
package sse

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
)

// ErrTooLarge is returned for an event or a line that exceeds the reader's limit.
var ErrTooLarge = errors.New("an event is over the limit")

// lineOverhead is room for a byte-order mark, a field's name and a line's end.
const lineOverhead = 16

// Event is one event. ID is the most recent id in the stream, which may come from an earlier event.
type Event struct{ Type, ID, Data string }

// Reader reads the events of one stream.
type Reader struct {
	lines         *bufio.Scanner
	limit         int
	afterCR       bool // the last line ended in CR, so a following LF is part of that line ending
	searched      int  // how many bytes of an unfinished line are known to hold no line ending
	pastFirstLine bool
	id            string
	data          []byte
}

// NewReader returns a Reader of stream that accepts up to limit bytes of data in an event.
func NewReader(stream io.Reader, limit int) *Reader {
	r := &Reader{lines: bufio.NewScanner(stream), limit: limit}
	r.lines.Buffer(nil, limit+lineOverhead)
	r.lines.Split(r.split)
	return r
}

// Next returns an event as soon as its last line arrives. At the end it returns io.EOF and drops any unfinished event.
func (r *Reader) Next() (Event, error) {
	var kind string
	for r.data = r.data[:0]; r.lines.Scan(); r.pastFirstLine = true {
		line := r.lines.Bytes()
		if !r.pastFirstLine {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0 && len(r.data) > 0:
			return Event{cmp.Or(kind, "message"), r.id, string(r.data[:len(r.data)-1])}, nil
		case len(line) == 0:
			kind = ""
		case string(name) == "event":
			kind = string(value)
		case string(name) == "id" && bytes.IndexByte(value, 0) < 0:
			r.id = string(value)
		case string(name) == "data" && len(r.data)+len(value) > r.limit:
			return Event{}, ErrTooLarge
		case string(name) == "data":
			r.data = append(append(r.data, value...), '\n')
		}
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return Event{}, ErrTooLarge
	}
	return Event{}, cmp.Or(r.lines.Err(), io.EOF)
}

// split ends a line at CR without waiting to see whether LF follows.
func (r *Reader) split(data []byte, _ bool) (advance int, line []byte, err error) {
	if r.afterCR && len(data) > 0 {
		r.afterCR = false
		if data[0] == '\n' {
			advance, data = 1, data[1:]
		}
	}
	found := bytes.IndexAny(data[r.searched:], "\r\n")
	if found < 0 {
		r.searched = len(data)
		return advance, nil, nil
	}
	end := r.searched + found
	r.afterCR, r.searched = data[end] == '\r', 0
	return advance + end + 1, data[:end], nil
}
