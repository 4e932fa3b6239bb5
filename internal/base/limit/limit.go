// Package limit bounds what a configuration can ask of the process that reads
// it: the size of its files, how deep they nest, and how far an expression expands.
package limit

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// The limits, as docs/limits.md states them.
const (
	SourceBytes = 8 << 20
	DataBytes   = 256 << 20
	Nesting     = 200
	// Elements is the length of a list that a function makes out of less, and the size of a pool.
	Elements = 1_000_000
	// Iterations counts the elements that an expression's loops go through, all together.
	Iterations = 5_000_000
	// NumberBits bounds a number's exponent, since its digits may be written out.
	NumberBits = 1 << 14

	// values counts the parts of the lists and objects that an expression makes.
	values = 10_000_000
	// chain bounds the operators of one expression, each of which costs the
	// parser or the evaluator a stack frame, as a level of nesting does.
	chain = 5000
	// tokenCount bounds a file's tokens, each of which takes a few hundred bytes while it is parsed.
	tokenCount = 3_000_000
	// lines bounds a string, whose pieces HCL joins in a time that grows with their square.
	lines = 20_000
)

// The ways in which a value passes a limit.
var (
	ErrIterations = fmt.Errorf("the loops take more than the limit of %d turns", Iterations)
	ErrElements   = fmt.Errorf("the list would be over the limit of %d elements", Elements)
	ErrText       = fmt.Errorf("the text would be over the limit of %d MiB", DataBytes>>20)
	ErrNesting    = fmt.Errorf("it is nested more deeply than the limit of %d levels", Nesting)

	errValues = fmt.Errorf("the lists and objects would hold more than the limit of %d values", values)
	errNumber = fmt.Errorf("a number's exponent is beyond the limit of %d bits", NumberBits)
)

// TooLarge is the error for a file of more than these bytes.
func TooLarge(bytes int) error { return fmt.Errorf("it is over the limit of %d MiB", bytes>>20) }

// CheckJSONDepth returns ErrNesting for text that nests too deeply for code that recurses
// over it, or that reads it again at each level. The text need not be valid.
func CheckJSONDepth[Text string | []byte](text Text) error {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= Nesting; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	if depth > Nesting {
		return ErrNesting
	}
	return nil
}

// endOfDirective stands for %{ endif } and %{ endfor }, which are no tokens of their own.
const endOfDirective = hclsyntax.TokenNil

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// Lexer is hclsyntax.LexConfig or one of its kin.
type Lexer func(src []byte, name string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

// CheckSyntax returns the first place at which src is too much for HCL's parser, or nil.
// It looks at tokens because the lexer, unlike the parser, does not recurse.
func CheckSyntax(lex Lexer, src []byte, name string) *hcl.Diagnostic {
	tokens := lexUpTo(tokenCount, lex, src, name)
	s := scan{open: []level{{closer: hclsyntax.TokenEOF}}}
	for i, t := range tokens {
		if t.Type == hclsyntax.TokenTemplateControl {
			s.directive(tokens[i+1:])
		}
		switch s.take(t.Type); {
		case len(s.open)-1 > Nesting || s.chain > chain:
			return refusal(t.Range, "Nested too deeply", fmt.Sprintf("A file may nest %d levels deep, and an expression may chain %d operators.", Nesting, chain))
		case i > tokenCount:
			return refusal(t.Range, "File too dense", fmt.Sprintf(
				"A file may hold %d names, numbers, signs and line ends. Put long lists in a data file, and read it with csv() or jsondecode(file()).", tokenCount))
		case s.pieces > lines:
			return refusal(t.Range, "String too long", fmt.Sprintf(
				"Between interpolations, a string or a template may have %d lines, where each $ or %% counts too. Read longer text with file().", lines))
		}
	}
	return nil
}

// lexUpTo returns all of src's tokens, or else somewhat more than most of them. The lexer
// cannot be stopped, so it is given longer and longer beginnings, by a token for each byte.
func lexUpTo(most int, lex Lexer, src []byte, name string) hclsyntax.Tokens {
	for end, count := 0, 0; ; {
		end = min(len(src), end+most-count+most/4)
		tokens, _ := lex(src[:end], name, hcl.InitialPos) // the parser reports these again
		if count = len(tokens); end == len(src) || count > most+1 {
			return tokens
		}
	}
}

func refusal(at hcl.Range, summary, detail string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &at}
}

type scan struct {
	open []level
	// chain counts the operators under way, and pieces the latest run of literal text.
	chain, pieces int
}

type level struct {
	closer hclsyntax.TokenType
	chain  int // when the level began
}

func (s *scan) take(t hclsyntax.TokenType) {
	if t == hclsyntax.TokenStringLit || t == hclsyntax.TokenQuotedLit {
		s.pieces++
		return
	}
	switch top := s.open[len(s.open)-1]; {
	case t == top.closer:
		s.open, s.chain = s.open[:len(s.open)-1], top.chain
	case t == hclsyntax.TokenComma, t == hclsyntax.TokenEqual:
		s.chain = top.chain
	case chains(t):
		s.chain++
	}
	if closer, opens := closers[t]; opens {
		s.open = append(s.open, level{closer, s.chain})
	}
	s.pieces = 0
}

// directive is given what follows a %{, and opens or closes the level of an if or a for.
func (s *scan) directive(rest hclsyntax.Tokens) {
	for _, t := range rest {
		if t.Type == hclsyntax.TokenNewline || t.Type == hclsyntax.TokenComment {
			continue
		}
		switch string(t.Bytes) {
		case "if", "for":
			s.open = append(s.open, level{endOfDirective, s.chain})
		case "endif", "endfor":
			s.take(endOfDirective)
		}
		return
	}
}

func chains(t hclsyntax.TokenType) bool {
	switch t {
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr,
		hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot, hclsyntax.TokenOBrack:
		return true
	}
	return false
}
