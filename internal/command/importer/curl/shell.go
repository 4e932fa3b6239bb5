package curl

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"unicode/utf16"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/simload/simload/internal/command/importer"
)

// posixScript splits a POSIX shell script into commands and words. It runs nothing and expands no variable.
type posixScript struct {
	*importer.Draft
	text     string
	commands [][]string
}

func splitPOSIX(d *importer.Draft, text string) ([][]string, error) {
	text = paddedBackslash.ReplaceAllString(text, " \\\n")
	file, err := syntax.NewParser().Parse(depthLimitedReader{strings.NewReader(text)}, "")
	parseErr, ok := errors.AsType[syntax.ParseError](err)
	if ok && strings.HasPrefix(text[min(int(parseErr.Pos.Offset()), len(text)):], ">") {
		return nil, fmt.Errorf(
			"a shell could not read this: %w; if that ends a placeholder such as <id>, write a value in its place", err)
	} else if err != nil {
		return nil, fmt.Errorf("a shell could not read this: %w", err)
	}
	s := posixScript{Draft: d, text: text}
	for i, statement := range file.Stmts {
		// After an ampersand, what looks like an assignment is the rest of a URL.
		if isAssignment(statement) && (i == 0 || !file.Stmts[i-1].Background) {
			d.Notef("Left out the lines that set shell variables.")
			continue
		}
		if err := s.addStatement(statement); err != nil {
			return nil, err
		}
	}
	return s.commands, nil
}

func isAssignment(statement *syntax.Stmt) bool {
	_, exported := statement.Cmd.(*syntax.DeclClause)
	command, isCall := statement.Cmd.(*syntax.CallExpr)
	return exported || isCall && len(command.Args) == 0
}

// placeholder matches a <name> from documentation, which a shell parses as two redirections.
var placeholder = regexp.MustCompile(`^<\w[\w .-]{0,40}\b>`)

func checkPlaceholders(text string, redirections []*syntax.Redirect) error {
	for _, r := range redirections {
		if found := placeholder.FindString(text[min(int(r.OpPos.Offset()), len(text)):]); found != "" {
			return fmt.Errorf("line %d has the placeholder %s; write a value in its place", r.OpPos.Line(), found)
		}
	}
	return nil
}

// depthLimitedReader fails before the shell parser, which has no recursion limit, overflows the stack.
type depthLimitedReader struct{ io.Reader }

func (s depthLimitedReader) Read(p []byte) (int, error) {
	const maxFrames = 2000
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errors.New("it is nested too deeply")
	}
	return s.Reader.Read(p)
}

func (s *posixScript) addStatement(statement *syntax.Stmt) error {
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		if err := s.addStatement(command.X); err != nil {
			return err
		} else if command.Op == syntax.AndStmt {
			return s.addStatement(command.Y)
		}
		s.Notef("Left out what follows %s.", command.Op)
		return nil
	case *syntax.CallExpr:
		if err := checkPlaceholders(s.text, statement.Redirs); err != nil {
			return err
		}
		words := make([]string, len(command.Args))
		for i, word := range command.Args {
			var err error
			if words[i], err = s.unquoteWord(word.Parts, false); err != nil {
				return err
			}
		}
		s.commands = append(s.commands, words)
		return nil
	}
	return fmt.Errorf("line %d is not a plain curl command", statement.Pos().Line())
}

var (
	bareEscape    = regexp.MustCompile(`(?s)\\(.)`)
	quotedEscape  = regexp.MustCompile("\\\\([$`\"\\\\])")
	surrogatePair = regexp.MustCompile(`\\\\|\\u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})`)
)

func (s *posixScript) unquoteWord(parts []syntax.WordPart, quoted bool) (string, error) {
	var word strings.Builder
	for _, part := range parts {
		text, err := s.unquotePart(part, quoted)
		if err != nil {
			return "", err
		}
		word.WriteString(text)
	}
	return word.String(), nil
}

func (s *posixScript) unquotePart(part syntax.WordPart, quoted bool) (string, error) {
	switch part := part.(type) {
	case *syntax.Lit:
		if quoted {
			return quotedEscape.ReplaceAllString(part.Value, "$1"), nil
		}
		return bareEscape.ReplaceAllString(part.Value, "$1"), checkTypography(part)
	case *syntax.SglQuoted:
		if !part.Dollar {
			return part.Value, nil
		}
		text, _, err := expand.Format(&expand.Config{}, surrogatePair.ReplaceAllStringFunc(part.Value, joinSurrogates), nil)
		return text, err
	case *syntax.DblQuoted:
		return s.unquoteWord(part.Parts, true)
	case *syntax.ParamExp:
		s.Notef("Shell variables are not expanded: outside a credential, one is kept as text.")
		return s.text[min(part.Pos().Offset(), part.End().Offset()):min(int(part.End().Offset()), len(s.text))], nil
	}
	return "", fmt.Errorf("line %d needs the shell to compute a value, and an import runs nothing; write the value in "+
		"its place", part.Pos().Line())
}

// checkTypography refuses the unquoted special spaces and quotes that web pages and word processors insert.
func checkTypography(word *syntax.Lit) error {
	switch {
	case strings.ContainsAny(word.Value, "\u00a0\u202f\u200b"):
		return fmt.Errorf("line %d has a no-break or zero-width space, which a shell takes for a letter; type an ordinary "+
			"space in its place", word.Pos().Line())
	case strings.ContainsAny(word.Value, "“”„‘"):
		return fmt.Errorf(`line %d has a typographic quote, which a shell takes for a letter; type it again as " or '`,
			word.Pos().Line())
	}
	return nil
}

// joinSurrogates decodes a character that a browser has escaped as a surrogate pair.
func joinSurrogates(escapes string) string {
	if escapes == `\\` {
		return escapes
	}
	high, _ := strconv.ParseUint(escapes[2:6], 16, 16) // the pattern guarantees hex digits
	low, _ := strconv.ParseUint(escapes[8:], 16, 16)
	return string(utf16.DecodeRune(rune(high), rune(low)))
}

// cmdExePattern recognises quoting for cmd.exe: before any single quote, a caret starts a word or continues a line.
var cmdExePattern = regexp.MustCompile(`^[^']*?\s\^("| *\n)`)

// Pasting can leave spaces after the character that continues a line.
var (
	paddedCaret     = regexp.MustCompile(`\^ *\n(?: *(\n))?`)
	paddedBackslash = regexp.MustCompile(` \\ +\n`)
)

// cmdToken matches an escaped line break, a continued line, an escaped or doubled quote or backslash, or one character.
var cmdToken = regexp.MustCompile(`(?s)^(?:\^\n\n|\^\n|\^?\\\^?[\\"$` + "`" + `]|""|\^.|.)`)

// splitCmdExe reverses the quoting that browsers apply for cmd.exe. It returns what the browser meant, even where
// cmd.exe and the C runtime together would double a backslash.
func splitCmdExe(text string) [][]string {
	var s cmdScript
	for text = paddedCaret.ReplaceAllString(text, "^\n$1"); text != ""; {
		token := text[:1]
		if strings.ContainsAny(token, `^\"`) {
			token = cmdToken.FindString(text)
		}
		text = text[len(token):]
		s.addToken(token)
	}
	s.quoted = false
	s.addToken("\n")
	return s.commands
}

type cmdScript struct {
	commands       [][]string
	words          []string
	word           strings.Builder
	inWord, quoted bool
}

func (s *cmdScript) addToken(token string) {
	switch {
	case token == "^\n":
		return
	case token == `"` || token == `^"`:
		s.quoted = !s.quoted
	case token == `""` && !s.quoted:
	case !s.quoted && len(token) == 1 && strings.ContainsAny(token, " \t\n&"):
		if s.inWord {
			s.words = append(s.words, s.word.String())
			s.inWord = false
			s.word.Reset()
		}
		if (token == "\n" || token == "&") && len(s.words) > 0 {
			s.commands, s.words = append(s.commands, s.words), nil
		}
		return
	case token[0] == '^' && len(token) > 1 && token[len(token)-1] > '~': // a caret before a non-ASCII character
		s.word.WriteString(token[1:])
	default:
		s.word.WriteByte(token[len(token)-1])
	}
	s.inWord = true
}
