// Package limit bounds what a configuration can ask of the process that reads
// it: the size of its files, how deep they nest, and how far an expression expands.
package limit

import "fmt"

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
