package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/config"
)

// formatVersion is in every JSON object that a command prints.
const formatVersion = 1

// console prints results to standard output, and all else to standard error.
type console struct{ noColor bool }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// canDraw reports whether f understands colour and cursor movement.
func canDraw(f *os.File) bool { return isTerminal(f) && os.Getenv("TERM") != "dumb" }

// width is that of the terminal, or 0.
func width(f *os.File) int {
	columns, _, _ := term.GetSize(int(f.Fd()))
	return max(columns, 0)
}

func (c *console) color(f *os.File) bool {
	return !c.noColor && os.Getenv("NO_COLOR") == "" && canDraw(f)
}

func (c *console) palette(f *os.File) termfmt.Palette { return termfmt.New(c.color(f)) }

func printJSON[T any](v T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func (c *console) printError(err error) {
	if diags, ok := errors.AsType[*config.Diagnostics](err); ok {
		c.printDiagnostics(*diags)
		return
	}
	fmt.Fprint(os.Stderr, c.palette(os.Stderr).Bad("Error:"), " ")
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(os.Stderr, termfmt.Safe(line))
	}
}

// confirm asks a question that only "yes" answers.
func (c *console) confirm(question string) error {
	fmt.Fprintf(os.Stderr, "\n%s\n  Only 'yes' will be accepted.\n\n  Enter a value: ", c.palette(os.Stderr).Bold(question))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if fmt.Fprintln(os.Stderr); strings.TrimSpace(answer) != "yes" {
		return errors.New("declined; nothing was changed")
	}
	return nil
}
