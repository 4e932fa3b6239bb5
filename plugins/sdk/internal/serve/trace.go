package serve

import (
	"strings"
	"unicode"
)

const maxTraceBytes = 1 << 20

// Tracing reports whether a trace of the call was asked for.
func (c *Call) Tracing() bool { return c.trace != nil }

// Trace adds whole lines to the trace, as valid UTF-8 that is safe to print.
func (c *Call) Trace(lines string) {
	if c.trace == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	room := maxTraceBytes - c.trace.Len()
	if room <= 0 {
		return
	}
	for _, r := range strings.TrimSuffix(lines[:min(len(lines), room)], "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			r = unicode.ReplacementChar
		}
		c.trace.WriteRune(r)
	}
	c.trace.WriteByte('\n')
}

// takeTrace returns the lines that no reply has carried yet. The caller must hold c.mu.
func (c *Call) takeTrace() string {
	if c.trace == nil {
		return ""
	}
	defer c.trace.Reset()
	return c.trace.String()
}
