// Package trace lays out a message or a query for sdk.Trace.
package trace

import (
	"fmt"
	"strings"
)

const shownBytes = 2 << 10

// Lines starts each line of text with prefix, and cuts a long text short.
func Lines(prefix, text string) string {
	if text = strings.TrimSpace(text); len(text) > shownBytes {
		text = fmt.Sprintf("%s\n(cut at 2 KiB of %d bytes)", strings.ToValidUTF8(text[:shownBytes], ""), len(text))
	}
	var lines strings.Builder
	for line := range strings.Lines(text) {
		lines.WriteString(prefix + strings.TrimRight(line, "\r\n") + "\n")
	}
	return lines.String()
}
