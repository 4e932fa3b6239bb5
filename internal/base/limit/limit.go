// Package limit bounds the time and memory that a configuration can cost the process that reads it: the size of its
// files, how deep they nest, and how far an expression expands.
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
	// Elements bounds the size of a pool, and of a list that a function such as range or setproduct generates.
	Elements = 1_000_000
	// Iterations bounds the total of all the loops in one expression.
	Iterations = 5_000_000
	// NumberBits bounds a number's exponent, since its digits may be written out.
	NumberBits = 1 << 14

	// Instances bounds one block's for_each, the populations in all, and the instances of modules in all.
	Instances = 10_000
	// ModuleDepth bounds a chain of modules that call each other.
	ModuleDepth = 16
	// GeneratedBlocks bounds the blocks that all dynamic blocks generate.
	GeneratedBlocks = 100_000
	// ModuleBytes bounds the text of all instances of modules, and that of all generated blocks. Each is parsed anew.
	ModuleBytes = 16 << 20

	// maxValues bounds the elements of all the lists and objects that an expression builds.
	maxValues = 10_000_000
	// maxOperators bounds a chain of operators, each of which costs the parser or the evaluator a stack frame.
	maxOperators = 5000
	// maxTokens bounds a file's tokens, each of which takes a few hundred bytes while it is parsed.
	maxTokens = 3_000_000
	// maxStringLines bounds a string literal, whose lines HCL joins in quadratic time.
	maxStringLines = 20_000
)

// The errors for a value that exceeds a limit.
var (
	ErrIterations = fmt.Errorf("the loops take more than the limit of %d iterations", Iterations)
	ErrElements   = fmt.Errorf("the list would be over the limit of %d elements", Elements)
	ErrText       = fmt.Errorf("the text would be over the limit of %d MiB", DataBytes>>20)
	ErrNesting    = fmt.Errorf("it is nested more deeply than the limit of %d levels", Nesting)

	errValues = fmt.Errorf("the lists and objects would hold more than the limit of %d values", maxValues)
	errNumber = fmt.Errorf("a number's exponent is beyond the limit of %d bits", NumberBits)
)

// TooLarge returns the error for a file that exceeds a limit of that many bytes.
func TooLarge(bytes int) error { return fmt.Errorf("it is over the limit of %d MiB", bytes>>20) }

// CheckJSONDepth returns ErrNesting if text, which need not be valid, nests too deeply for code that recurses over it.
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

// endOfDirective is a made-up token for %{ endif } and %{ endfor }, which have no token type of their own.
const endOfDirective = hclsyntax.TokenNil

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// Lexer is hclsyntax.LexConfig, LexTemplate or LexExpression.
type Lexer func(src []byte, name string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

// CheckSyntax returns an error at the first place where src exceeds what HCL's parser can handle, or nil. It works on
// tokens because the lexer, unlike the parser, does not recurse.
func CheckSyntax(lex Lexer, src []byte, name string) *hcl.Diagnostic {
	tokens := lexUpTo(maxTokens, lex, src, name)
	s := syntaxScanner{open: []level{{closer: hclsyntax.TokenEOF}}}
	for i, t := range tokens {
		if t.Type == hclsyntax.TokenTemplateControl {
			s.consumeDirective(tokens[i+1:])
		}
		s.consume(t.Type)
		switch {
		case len(s.open)-1 > Nesting || s.operators > maxOperators:
			return errorAt(t.Range, "Nested too deeply",
				"A file may nest %d levels deep, and an expression may chain %d operators.", Nesting, maxOperators)
		case i > maxTokens:
			return errorAt(t.Range, "File too dense", "A file may hold %d names, numbers, signs and line ends. "+
				"Put long lists in a data file, and read it with csv() or jsondecode(file()).", maxTokens)
		case s.stringLines > maxStringLines:
			return errorAt(t.Range, "String too long", "Between interpolations, a string or a template may have %d lines, "+
				"where each $ or %% counts too. Read longer text with file().", maxStringLines)
		}
	}
	return nil
}

// lexUpTo returns all of src's tokens, or somewhat more than maxCount of them. The lexer cannot be interrupted, so it
// is run on growing prefixes of src, each sized as if every new byte were a token.
func lexUpTo(maxCount int, lex Lexer, src []byte, name string) hclsyntax.Tokens {
	for end, count := 0, 0; ; {
		end = min(len(src), end+maxCount-count+maxCount/4)
		tokens, _ := lex(src[:end], name, hcl.InitialPos) // the parser reports these again
		count = len(tokens)
		if end == len(src) || count > maxCount+1 {
			return tokens
		}
	}
}

func errorAt(at hcl.Range, summary, format string, args ...any) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at}
}

// syntaxScanner tracks the nesting of a stream of tokens.
type syntaxScanner struct {
	open []level
	// operators counts the operators in unfinished expressions, and stringLines the consecutive tokens of literal text.
	operators, stringLines int
}

type level struct {
	closer    hclsyntax.TokenType
	operators int // syntaxScanner.operators when the level was opened
}

func (s *syntaxScanner) consume(t hclsyntax.TokenType) {
	if t == hclsyntax.TokenStringLit || t == hclsyntax.TokenQuotedLit {
		s.stringLines++
		return
	}
	switch top := s.open[len(s.open)-1]; {
	case t == top.closer:
		s.open, s.operators = s.open[:len(s.open)-1], top.operators
	case t == hclsyntax.TokenComma, t == hclsyntax.TokenEqual:
		s.operators = top.operators
	case isOperator(t):
		s.operators++
	}
	if closer, opens := closers[t]; opens {
		s.open = append(s.open, level{closer, s.operators})
	}
	s.stringLines = 0
}

// consumeDirective takes the tokens after a %{, and opens or closes the level of an if or a for.
func (s *syntaxScanner) consumeDirective(rest hclsyntax.Tokens) {
	for _, t := range rest {
		if t.Type == hclsyntax.TokenNewline || t.Type == hclsyntax.TokenComment {
			continue
		}
		switch string(t.Bytes) {
		case "if", "for":
			s.open = append(s.open, level{endOfDirective, s.operators})
		case "endif", "endfor":
			s.consume(endOfDirective)
		}
		return
	}
}

func isOperator(t hclsyntax.TokenType) bool {
	switch t {
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr,
		hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot, hclsyntax.TokenOBrack:
		return true
	}
	return false
}
