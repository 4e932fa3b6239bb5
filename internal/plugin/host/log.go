package host

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
)

const (
	logVariable  = "SIMLOAD_LOG"
	maxTailBytes = 4 << 10
	// maxLineBytes is the length at which an unfinished line is split.
	maxLineBytes = 64 << 10
)

// levelPattern finds a line's level as log/slog, hclog and Python's logging write it.
var levelPattern = regexp.MustCompile(
	`\b(TRACE|DEBUG|INFO|WARN|ERROR)(?:ING)?\b|level"?[=:]"?(trace|debug|info|warn|error)`)

// logTail forwards the lines that a provider prints, and keeps the last few for error messages.
type logTail struct {
	name     string
	forward  io.Writer
	minLevel hclog.Level

	mu      sync.Mutex
	tail    []byte
	secrets []string // masked in all output
}

func newLog(o Options) (*logTail, error) {
	l := &logTail{name: o.Name, forward: o.Log, minLevel: hclog.Off}
	if level := os.Getenv(logVariable); level != "" && o.Log != nil {
		l.minLevel = hclog.LevelFromString(level)
		if l.minLevel == hclog.NoLevel {
			return nil, fmt.Errorf("%s is %q; set it to trace, debug, info, warn, error or off", logVariable, level)
		}
	}
	return l, nil
}

func levelOf(line string) hclog.Level {
	if m := levelPattern.FindStringSubmatch(line); m != nil {
		return hclog.LevelFromString(m[1] + m[2])
	}
	return hclog.Info
}

func (l *logTail) add(line string) {
	line = termfmt.Safe(strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    "))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.minLevel != hclog.Off && levelOf(line) >= l.minLevel {
		fmt.Fprintf(l.forward, "provider %s: %s\n", l.name, redact.Text(line, l.secrets))
	}
	l.tail = append(append(l.tail, line...), '\n')
	if extra := len(l.tail) - maxTailBytes; extra > 0 {
		l.tail = l.tail[extra:]
		if _, whole, _ := bytes.Cut(l.tail, []byte("\n")); len(whole) > 0 {
			l.tail = whole
		}
	}
}

// annotate appends the provider's last output to err.
func (l *logTail) annotate(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := bytes.TrimSpace(l.tail)
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w; it last printed:\n%s", err, redact.Text(string(lines), l.secrets))
}

// SetSecrets replaces the values that are masked in the provider's output.
func (p *Process) SetSecrets(secrets []string) {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.log.secrets = secrets
}

// lineWriter splits a stream of output into lines, and passes each to onLine.
type lineWriter struct {
	onLine func(line string)

	mu      sync.Mutex
	partial []byte
}

// Write never fails, as a provider whose output is not read would block.
func (w *lineWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for piece := range bytes.Lines(text) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		w.partial = append(w.partial, piece...)
		if ended || len(w.partial) > maxLineBytes {
			w.onLine(string(w.partial))
			w.partial = w.partial[:0]
		}
	}
	return len(text), nil
}

// flush passes a last line that has no newline to onLine.
func (w *lineWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.partial) > 0 {
		w.onLine(string(w.partial))
		w.partial = nil
	}
}
