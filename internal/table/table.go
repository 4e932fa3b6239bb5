// Package table reads delimited data files, as people and spreadsheets save
// them. What could be read in two ways is an error, never a guess.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/suggest"
)

// separators are those that a file may use; the first is the default.
const separators = ",;\t|"

// Table is a file's rows under its header.
type Table struct {
	File      string
	Separator rune
	// Header holds the columns' names, which differ and are not empty.
	Header Row
	// Rows leaves out the empty ones. Each has a cell for every column.
	Rows []Row
}

// Row is one record. Its cells are text, so an id keeps its leading zeros.
type Row struct {
	// Line is where the row starts in the file, from 1.
	Line  int
	Cells []string
}

// Errorf returns an error that names the file and one of its lines.
func (t *Table) Errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s line %d: %w", t.File, line, fmt.Errorf(format, args...))
}

// Column returns the index of the column of that name.
func (t *Table) Column(name string) (int, error) {
	if i := slices.Index(t.Header.Cells, name); i >= 0 {
		return i, nil
	}
	return 0, t.Errorf(t.Header.Line, "there is no column %q among %q.%s", name, t.Header.Cells, suggest.Hint(name, t.Header.Cells))
}

// Read parses the content of the named file. Its first row names the columns,
// and shows what separates them.
func Read(file string, content []byte) (*Table, error) {
	t := &Table{File: file}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	n := 0
	for line := range bytes.Lines(text) {
		if n++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, t.Errorf(n, "this is not UTF-8 text; save the file as CSV in UTF-8")
		}
	}
	var fits []*Table
	var failure error
	for _, separator := range candidates(text) {
		t := &Table{File: file, Separator: separator}
		if err := t.parse(text); err == nil {
			fits = append(fits, t)
		} else if failure == nil {
			failure = err
		}
	}
	switch len(fits) {
	case 0:
		return nil, failure
	case 1:
		return fits[0], nil
	}
	return nil, t.Errorf(fits[0].Header.Line, "both %q and %q could separate the columns; put the names in double quotes", fits[0].Separator, fits[1].Separator)
}

// candidates returns the separators that the first row has outside quotes, the
// most frequent first.
func candidates(text []byte) (found []rune) {
	counts, quoted := map[rune]int{}, false
	for _, b := range bytes.TrimSpace(text) {
		if b == '"' {
			quoted = !quoted
		} else if b == '\n' && !quoted {
			break
		} else if r := rune(b); !quoted && strings.ContainsRune(separators, r) {
			if counts[r]++; counts[r] == 1 {
				found = append(found, r)
			}
		}
	}
	if len(found) == 0 {
		return []rune{rune(separators[0])}
	}
	slices.SortStableFunc(found, func(a, b rune) int { return counts[b] - counts[a] })
	return found
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// records puts every row that is not empty in Rows, the header too.
func (t *Table) records(text []byte) error {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord = t.Separator, -1
	// A space after a separator is layout if the header has one, and otherwise data.
	first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	r.TrimLeadingSpace = t.Separator != '\t' && bytes.Contains(first, []byte(string(t.Separator)+" "))
	lines := slices.Collect(bytes.Lines(text))
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return t.Errorf(fault.StartLine, `%w; put such a value in double quotes, and write each " in it twice`, fault.Err)
		}
		if blank(cells) {
			continue
		}
		for i, cell := range cells {
			if line, _ := r.FieldPos(i); len(t.Rows) > 0 && strings.Contains(cell, "\n") {
				cells[i] = withLineEnds(cell, lines[line-1:])
			}
		}
		line, _ := r.FieldPos(0)
		t.Rows = append(t.Rows, Row{line, cells})
	}
}

// withLineEnds gives a quoted value back the CRLFs that encoding/csv has made
// LFs. The value starts on the first of lines.
func withLineEnds(cell string, lines [][]byte) string {
	parts := strings.Split(cell, "\n")
	for i := range parts[:len(parts)-1] {
		if bytes.HasSuffix(lines[i], []byte("\r\n")) {
			parts[i] += "\r"
		}
	}
	return strings.Join(parts, "\n")
}

func (t *Table) parse(text []byte) error {
	if err := t.records(text); err != nil {
		return err
	}
	if len(t.Rows) == 0 {
		return t.Errorf(1, "the file is empty; it needs a row of column names")
	}
	t.Header, t.Rows = t.Rows[0], t.Rows[1:]
	for i, name := range t.Header.Cells {
		if t.Header.Cells[i] = strings.TrimSpace(name); strings.Contains(name, "\r") {
			return t.Errorf(t.Header.Line, "some lines end in a carriage return alone; save the file with LF or CRLF line ends")
		}
	}
	if err := t.checkRows(); err != nil {
		return err
	}
	return t.checkColumns()
}

func (t *Table) checkRows() error {
	names := t.Header.Cells
	for _, row := range t.Rows {
		if len(row.Cells) != len(names) {
			return t.Errorf(row.Line, "this row has %d values, but the header on line %d has %d, separated by %q", len(row.Cells), t.Header.Line, len(names), t.Separator)
		}
		if len(names) > 1 && slices.Equal(row.Cells, names) {
			return t.Errorf(row.Line, "this row repeats the header; remove it")
		}
	}
	if len(names) > 1 || len(t.Rows) < 2 {
		return nil
	}
	for _, other := range separators[1:] {
		if !slices.ContainsFunc(t.Rows, func(row Row) bool { return !strings.ContainsRune(row.Cells[0], other) }) && !strings.ContainsRune(names[0], other) {
			return t.Errorf(t.Header.Line, "this names one column, but every row below has %q in it; remove a title above the header, or, for one column, end every line with a comma", other)
		}
	}
	return nil
}

// checkColumns also drops the columns with no name and no values, which spreadsheets leave behind.
func (t *Table) checkColumns() error {
	seen := map[string]bool{}
	for i, name := range slices.Backward(slices.Clone(t.Header.Cells)) {
		switch {
		case seen[name]:
			return t.Errorf(t.Header.Line, "two columns are named %q", name)
		case name != "":
			seen[name] = true
		case slices.ContainsFunc(t.Rows, func(row Row) bool { return !blank(row.Cells[i : i+1]) }):
			return t.Errorf(t.Header.Line, "column %d has values but no name; the first row must name every column, with no title above it", i+1)
		default:
			t.Header.Cells = slices.Delete(t.Header.Cells, i, i+1)
			for j := range t.Rows {
				t.Rows[j].Cells = slices.Delete(t.Rows[j].Cells, i, i+1)
			}
		}
	}
	return nil
}
