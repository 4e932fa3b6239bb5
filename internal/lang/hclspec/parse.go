package hclspec

import (
	"bytes"
	"errors"
	"io/fs"
	"regexp"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/base/limit"
)

// decodeText returns UTF-8 without a byte-order mark. It also refuses zeros: but for
// them, UTF-16 without a mark would pass.
func decodeText(data []byte) (text []byte, ok bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

// sourceText is decodeText with LF line ends. Otherwise a heredoc would hold other text on
// another system; and HCL does not end a line at a lone CR, so one comment would swallow the file.
func sourceText(data []byte) (text []byte, ok bool) {
	text, ok = decodeText(data)
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), ok
}

func (c *Config) read(name string, most int) ([]byte, error) {
	data, err := c.fsys.ReadFile(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if err == nil && len(data) > most {
		return nil, limit.TooLarge(most)
	}
	return data, err
}

// parse returns nil for a file with an error: what the parser recovers from a
// broken file would only lead to false reports.
func (l *loader) parse(name string) *hclsyntax.Body {
	src, err := l.read(name, limit.SourceBytes)
	if err != nil {
		l.errorf(nil, "Cannot read file", "%s cannot be read: %s.", name, err)
		return nil
	}
	file, diags := Parse(name, src)
	if l.diags = append(l.diags, diags...); file != nil {
		l.files[name] = file
	}
	if diags.HasErrors() {
		return nil
	}
	body, _ := file.Body.(*hclsyntax.Body)
	return body
}

// Parse checks the syntax of one file, within the limits that Load applies. The
// file is nil if the text was refused before parsing.
func Parse(name string, src []byte) (*hcl.File, hcl.Diagnostics) {
	var l loader
	src, ok := sourceText(src)
	if !ok {
		l.errorf(nil, "File is not UTF-8", "%s is in another encoding, such as Latin-1. Save it as UTF-8.", name)
		return nil, l.diags
	}
	if refusal := limit.CheckSyntax(hclsyntax.LexConfig, src, name); refusal != nil {
		return nil, hcl.Diagnostics{refusal}
	}
	file, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return file, firstOnEachLine(explainHeredoc(diags, src))
}

var paddedHeredoc = regexp.MustCompile(`^<<-?[\w-]+[ \t]+\n`)

// explainHeredoc names a cause that cannot be seen, and drops the complaints about the heredoc's text.
func explainHeredoc(diags hcl.Diagnostics, src []byte) hcl.Diagnostics {
	for i, d := range diags {
		if d.Subject != nil && paddedHeredoc.Match(src[min(d.Subject.Start.Byte, len(src)):]) {
			d.Summary, d.Detail = "Invalid heredoc", "A heredoc's marker must end its line. Remove the spaces after it."
			return diags[:i+1]
		}
	}
	return diags
}

// firstOnEachLine drops the parser's further complaints about one slip. An
// unclosed quote makes it complain of every later line, so the first ends the list.
func firstOnEachLine(diags hcl.Diagnostics) hcl.Diagnostics {
	var kept hcl.Diagnostics
	seen := map[int]bool{}
	for _, d := range diags {
		if d.Subject != nil {
			if seen[d.Subject.Start.Line] {
				continue
			}
			seen[d.Subject.Start.Line] = true
		}
		kept = append(kept, d)
		if d.Summary == "Invalid multi-line string" {
			break
		}
	}
	return kept
}
