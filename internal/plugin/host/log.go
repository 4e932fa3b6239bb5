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
	logVariable = "SIMLOAD_LOG"
	tailBytes   = 4 << 10
	// lineBytes is where a line that has not ended is cut.
	lineBytes = 64 << 10
)

// levelWord finds a line's level as log/slog, hclog and Python's logging write it.
var levelWord = regexp.MustCompile(`\b(TRACE|DEBUG|INFO|WARN|ERROR)(?:ING)?\b|level"?[=:]"?(trace|debug|info|warn|error)`)

// logTail passes on the lines that a provider prints, and keeps the last of them.
type logTail struct {
	name    string
	forward io.Writer
	least   hclog.Level

	mu   sync.Mutex
	tail []byte
	// secrets are masked in all that is passed on.
	secrets []string
}

func newLog(o Options) (*logTail, error) {
	l := &logTail{name: o.Name, forward: o.Log, least: hclog.Off}
	if level := os.Getenv(logVariable); level != "" && o.Log != nil {
		if l.least = hclog.LevelFromString(level); l.least == hclog.NoLevel {
			return nil, fmt.Errorf("%s is %q; set it to trace, debug, info, warn, error or off", logVariable, level)
		}
	}
	return l, nil
}

func levelOf(line string) hclog.Level {
	if m := levelWord.FindStringSubmatch(line); m != nil {
		return hclog.LevelFromString(m[1] + m[2])
	}
	return hclog.Info
}

func (l *logTail) add(line string) {
	line = termfmt.Safe(strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    "))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.least != hclog.Off && levelOf(line) >= l.least {
		fmt.Fprintf(l.forward, "provider %s: %s\n", l.name, redact.Text(line, l.secrets))
	}
	l.tail = append(append(l.tail, line...), '\n')
	if extra := len(l.tail) - tailBytes; extra > 0 {
		l.tail = l.tail[extra:]
		if _, whole, _ := bytes.Cut(l.tail, []byte("\n")); len(whole) > 0 {
			l.tail = whole
		}
	}
}

// explain adds the last lines to err.
func (l *logTail) explain(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := bytes.TrimSpace(l.tail)
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w; it last printed:\n%s", err, redact.Text(string(lines), l.secrets))
}

// SetSecrets has some secrets masked in what the provider prints, in place of those that were given before.
func (p *Process) SetSecrets(secrets []string) {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.log.secrets = secrets
}

// lineWriter cuts one stream of output into lines.
type lineWriter struct {
	take func(line string)

	mu      sync.Mutex
	partial []byte
}

// Write never fails, as a provider whose output is not read would block.
func (w *lineWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for piece := range bytes.Lines(text) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		if w.partial = append(w.partial, piece...); ended || len(w.partial) > lineBytes {
			w.take(string(w.partial))
			w.partial = w.partial[:0]
		}
	}
	return len(text), nil
}

// flush hands over a last line that has no end.
func (w *lineWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.partial) > 0 {
		w.take(string(w.partial))
		w.partial = nil
	}
}
