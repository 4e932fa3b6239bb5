package hclspec

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	maxSourceBytes = 8 << 20
	maxDataBytes   = 256 << 20
	maxNesting     = 200
	// maxChain bounds the operators of one expression, each of which costs the
	// parser or the evaluator a stack frame, as a level of nesting does.
	maxChain = 5000
)

const byteOrderMark = "\uFEFF"

// isUTF8 also refuses zeros: but for them, UTF-16 without a byte-order mark would pass.
func isUTF8(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func (c *Config) read(name string, limit int) ([]byte, error) {
	data, err := c.fsys.ReadFile(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if err == nil && len(data) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}

// parse returns nil for a file with an error: what the parser recovers from a
// broken file would only lead to false reports.
func (l *loader) parse(name string) *hclsyntax.Body {
	src, err := l.read(name, maxSourceBytes)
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
	if !isUTF8(src) {
		l.errorf(nil, "File is not UTF-8", "%s is in another encoding, such as UTF-16 or Latin-1. Save it as UTF-8.", name)
		return nil, l.diags
	}
	// Without this, a heredoc would hold other text on another system.
	src = bytes.ReplaceAll(bytes.TrimPrefix(src, []byte(byteOrderMark)), []byte("\r\n"), []byte("\n"))
	// HCL does not end a line at a lone CR, so one comment would swallow the file.
	src = bytes.ReplaceAll(src, []byte("\r"), []byte("\n"))
	if at := tooDeep(src, name); at != nil {
		l.errorf(at, "Nested too deeply", "A file may nest %d levels deep, and an expression may chain %d operators.", maxNesting, maxChain)
		return nil, l.diags
	}
	file, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return file, firstOnEachLine(diags)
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

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// tooDeep returns where src passes maxNesting or maxChain, or nil. It looks at
// tokens because the lexer, unlike the parser, does not recurse.
func tooDeep(src []byte, name string) *hcl.Range {
	type level struct {
		closer hclsyntax.TokenType
		chain  int // operators open when the level began
	}
	tokens, _ := hclsyntax.LexConfig(src, name, hcl.InitialPos) // the parser reports these again
	stack, chain := []level{{closer: hclsyntax.TokenEOF}}, 0
	for _, t := range tokens {
		switch top := stack[len(stack)-1]; {
		case t.Type == top.closer:
			stack, chain = stack[:len(stack)-1], top.chain
		case t.Type == hclsyntax.TokenComma, t.Type == hclsyntax.TokenEqual:
			chain = top.chain
		case chains(t.Type):
			chain++
		}
		if closer, opens := closers[t.Type]; opens {
			stack = append(stack, level{closer, chain})
		}
		if len(stack)-1 > maxNesting || chain > maxChain {
			return &t.Range
		}
	}
	return nil
}

func chains(t hclsyntax.TokenType) bool {
	switch t {
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr,
		hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot, hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
		return true
	}
	return false
}
