// Package exchange holds what the built-in providers share in reporting an exchange with a target: the limit on a
// reply's size, rejections, and the trace that `simload try` shows.
package exchange

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/plugins/sdk"
)

const (
	maxTraceBodyBytes = 2 << 10 // a trace truncates a body here
	maxTraceMessages  = 50      // a trace truncates a stream here, unless on_message reads it
	mask              = "(sensitive)"
)

// Errorf formats an error and attaches a kind, the label that reports count errors by.
func Errorf(kind, format string, args ...any) error {
	return sdk.Kind(fmt.Errorf(format, args...), kind)
}

// Reject returns the error for an answer that is a failure. Unlike sdk.Reject, it has a message apart from the kind.
func Reject(kind, message string) error { return rejection{sdk.Reject(kind), message} }

type rejection struct {
	kind    error
	message string
}

func (r rejection) Error() string { return r.message }
func (r rejection) Unwrap() error { return r.kind }

// FormatLines joins lines for a trace, with prefix before each.
func FormatLines(prefix string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(prefix + strings.TrimSuffix(line, "\r") + "\n")
	}
	return text.String()
}

// FormatBody returns the lines that show a body's start in a trace, or only size (such as "12 bytes") if it is binary.
func FormatBody(body, size string) []string {
	end := min(len(body), maxTraceBodyBytes)
	for end < len(body) && end > maxTraceBodyBytes-utf8.UTFMax && !utf8.RuneStart(body[end]) {
		end--
	}
	excerpt := body[:end]
	if !utf8.ValidString(excerpt) || strings.ContainsRune(excerpt, 0) {
		return []string{"(binary, " + size + ")"}
	}
	lines := strings.Split(strings.TrimSuffix(excerpt, "\n"), "\n")
	if end < len(body) {
		lines = append(lines, "(cut at 2 KiB of "+size+")")
	}
	return lines
}

// TraceMessage adds a stream's message to the trace, unless too many have been shown. index counts from 0.
func TraceMessage(ctx context.Context, index int, label, content string) {
	if index < maxTraceMessages || sdk.Streaming(ctx) {
		sdk.Trace(ctx, FormatMessage("< ", label, content))
	} else if index == maxTraceMessages {
		sdk.Trace(ctx, fmt.Sprintf("< (only the first %d messages are shown)", maxTraceMessages))
	}
}

// FormatMessage formats one labelled message for a trace, with prefix before each line.
func FormatMessage(prefix, label, content string) string {
	lines := FormatBody(content, fmt.Sprintf("%d bytes", len(content)))
	lines[0] = label + ": " + lines[0]
	return FormatLines(prefix, lines)
}

// FormatHeader formats a header for a trace, and masks an authorization. It leaves cookies for simload to mask, since
// simload then also masks them wherever else they are quoted.
func FormatHeader(name, value string) string {
	if strings.EqualFold(name, "authorization") || strings.EqualFold(name, "proxy-authorization") {
		value = mask
	}
	return name + ": " + value
}

// ReplyLimit is a setting that bounds the size of one reply, in bytes.
type ReplyLimit int32

// Validate refuses a limit that is out of range.
func (l ReplyLimit) Validate() error {
	if l < 1 || l > 1<<30 {
		return errors.New("must be between 1 and 1073741824, which is 1 GiB")
	}
	return nil
}
