package host

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"
)

const tailBytes = 4 << 10

// logTail passes on what a provider prints, and keeps the end of it.
type logTail struct {
	mu      sync.Mutex
	forward io.Writer
	tail    []byte
}

// Write never fails, as a provider whose output is not read would block.
func (l *logTail) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.forward != nil {
		_, _ = l.forward.Write(text)
	}
	l.tail = append(l.tail, text...)
	if extra := len(l.tail) - tailBytes; extra > 0 {
		l.tail = l.tail[extra:]
		if _, whole, _ := bytes.Cut(l.tail, []byte("\n")); len(whole) > 0 {
			l.tail = whole
		}
	}
	return len(text), nil
}

// explain adds the last lines to err, without anything that steers a terminal.
func (l *logTail) explain(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, string(l.tail)))
	if lines == "" {
		return err
	}
	return fmt.Errorf("%w; it last printed:\n%s", err, lines)
}
