// Package tracing words an exchange for `simload try`: cut short, and without the protocol's own credentials.
package tracing

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/plugins/sdk"
)

const (
	// shownBytes is where a body is cut.
	shownBytes = 2 << 10
	// shownMessages is where a stream is cut, if no on_message reads it.
	shownMessages = 50
	mask          = "(sensitive)"
)

// Lines is part of a trace, with prefix before each line.
func Lines(prefix string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(prefix + strings.TrimSuffix(line, "\r") + "\n")
	}
	return text.String()
}

// Excerpt is the lines that stand for a body in a trace. Size says how long it is, in words.
func Excerpt(body, size string) []string {
	end := min(len(body), shownBytes)
	for end < len(body) && end > shownBytes-utf8.UTFMax && !utf8.RuneStart(body[end]) {
		end--
	}
	shown := body[:end]
	if !utf8.ValidString(shown) || strings.ContainsRune(shown, 0) {
		return []string{"(binary, " + size + ")"}
	}
	lines := strings.Split(strings.TrimSuffix(shown, "\n"), "\n")
	if end < len(body) {
		lines = append(lines, "(cut at 2 KiB of "+size+")")
	}
	return lines
}

// Message shows a stream's message, counted from 0, unless enough have been shown.
func Message(ctx context.Context, index int, label, content string) {
	if index < shownMessages || sdk.Streaming(ctx) {
		sdk.Trace(ctx, Labelled("< ", label, content))
	} else if index == shownMessages {
		sdk.Trace(ctx, fmt.Sprintf("< (only the first %d messages are shown)", shownMessages))
	}
}

// Labelled is the part of a trace that stands for one message, with prefix before each line.
func Labelled(prefix, label, content string) string {
	lines := Excerpt(content, fmt.Sprintf("%d bytes", len(content)))
	lines[0] = label + ": " + lines[0]
	return Lines(prefix, lines)
}

// Header is a header's line, without an authorization. Cookies are left for simload to mask, which then knows them wherever they are quoted.
func Header(name, value string) string {
	if strings.EqualFold(name, "authorization") || strings.EqualFold(name, "proxy-authorization") {
		value = mask
	}
	return name + ": " + value
}
