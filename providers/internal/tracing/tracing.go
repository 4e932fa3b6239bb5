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

// Header is a header's line, without credentials.
func Header(name, value string) string { return name + ": " + masked(name, value) }

// masked keeps the names and attributes of cookies, which show why one was or was not sent.
func masked(name, value string) string {
	switch strings.ToLower(name) {
	case "authorization", "proxy-authorization":
		return mask
	case "cookie":
		pairs := strings.Split(value, ";")
		for i := range pairs {
			pairs[i] = maskedPair(pairs[i])
		}
		return strings.Join(pairs, ";")
	case "set-cookie":
		pair, _, _ := strings.Cut(value, ";")
		return maskedPair(pair) + value[len(pair):]
	}
	return value
}

// WithoutCookies masks, anywhere in a text, the values that a Cookie or a Set-Cookie header holds.
func WithoutCookies(text, name, value string) string {
	// shortest leaves out such values as "en", which a text has by chance.
	const shortest = 8
	if strings.EqualFold(name, "set-cookie") {
		value, _, _ = strings.Cut(value, ";")
	} else if !strings.EqualFold(name, "cookie") {
		return text
	}
	for pair := range strings.SplitSeq(value, ";") {
		if _, cookie, _ := strings.Cut(pair, "="); len(cookie) >= shortest {
			text = strings.ReplaceAll(text, cookie, mask)
		}
	}
	return text
}

func maskedPair(pair string) string {
	// With nothing but "=" after it, the name may be a bare token in base64.
	if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
		return name + "=" + mask
	}
	return mask
}
