package limit

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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
