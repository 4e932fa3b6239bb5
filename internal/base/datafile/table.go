// Package datafile reads delimited data files, as people and spreadsheets save
// them. What could be read in two ways is an error that names the setting
// which settles it, never a guess.
package datafile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxCells bounds memory, which a file's size alone does not: a cell of one byte costs many.
const maxCells = 25_000_000

// Table is a file's rows under its header.
type Table struct {
	File string
	// Header holds the columns' names, which differ and are not empty. In a file without
	// one, it has the names that were given, and the line of the first row.
	Header Row
	// Rows leaves out the empty ones. Each has a cell for every column.
	Rows []Row
	// Ambiguity is nil unless the rows are likely not those that were meant.
	Ambiguity *Ambiguity

	// format has what was found: the separator, and whether there is a header.
	format Format
}

// Row is one record. Its cells are text, so an id keeps its leading zeros.
type Row struct {
	// Line is where the row starts in the file, from 1.
	Line  int
	Cells []string
}

// Ambiguity is a reason to refuse a file that can be read. It is not Read's error, since
// a file that was once accepted and stored must open again. It quotes no cell.
type Ambiguity struct {
	Line int
	// Reason ends with the setting that settles it.
	Reason string
}

func (t *Table) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s line %d: %w", t.File, line, fmt.Errorf(format, args...))
}

// Read parses the content of the named file.
func Read(file string, content []byte, format Format) (*Table, error) {
	t := &Table{File: file, format: format}
	text, err := t.decode(content)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(text, []byte("```")) {
		return nil, t.errorf(1, "this is the fence of a Markdown code block; remove it, and the one at the end")
	}
	if t.lacksHeader(text) {
		err = t.readWithoutHeader(text)
	} else {
		err = t.readWithHeader(text)
	}
	if err != nil {
		return nil, err
	}
	if t.Ambiguity == nil && !format.footerKnown {
		t.Ambiguity = t.totalsDoubt()
	}
	return t, nil
}

func (t *Table) readWithHeader(text []byte) error {
	found, err := t.findLayout(text)
	if err != nil {
		return err
	}
	t.format.separator = found.separator
	text = fromLine(text, found.header)
	// Spaces beside a separator are layout if the header has them too, and otherwise data.
	first, _, _ := bytes.Cut(text, []byte("\n"))
	separator := string(found.separator)
	spaces := padding{before: bytes.Contains(first, []byte(" "+separator)), after: bytes.Contains(first, []byte(separator+" "))}
	err = t.parse(text, found.header, spaces)
	if err == nil {
		err = t.checkColumns()
	}
	switch confirmed := slices.ContainsFunc(t.format.columns, t.Header.has); {
	case found.mayBeOneColumn && !confirmed:
		t.Ambiguity = oneColumnDoubt(found)
	case err == nil && t.format.headerLine == 0:
		t.Ambiguity = t.headerDoubt(confirmed)
	}
	if err != nil && t.Ambiguity != nil {
		return t.errorf(t.Ambiguity.Line, "%s", t.Ambiguity.Reason)
	}
	return err
}

// decode returns UTF-8 with LF line ends.
func (t *Table) decode(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.File, err)
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	n := 0
	for line := range bytes.Lines(text) {
		if n++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, t.errorf(n, "this is not UTF-8 text; save the file as CSV in UTF-8")
		}
		if len(line) > maxLineBytes {
			return nil, t.errorf(n, "this line is longer than the limit of %d MiB", maxLineBytes>>20)
		}
	}
	return text, nil
}

// maxLineBytes bounds the cells of one row, which are all read before they can be counted.
const maxLineBytes = 16 << 20

func fromLine(text []byte, line int) []byte {
	for ; line > 1 && len(text) > 0; line-- {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// filled returns cells without the blank ones at the end.
func filled(cells []string) []string {
	for len(cells) > 0 && isBlank(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// checkRows also cuts off the empty cells to the right of the last name.
func (t *Table) checkRows() error {
	width, names := len(t.Header.Cells), filled(t.Header.Cells)
	if len(names) == 0 {
		return t.errorf(1, "the file is empty; it needs a row of column names")
	}
	// If only some rows end in a separator, it may be one inside a value that has pushed the rest along.
	allWider := !slices.ContainsFunc(t.Rows, func(row Row) bool { return len(row.Cells) <= width })
	for i, row := range t.Rows {
		switch n := len(row.Cells); {
		case n < len(names), n > width && (!allWider || len(filled(row.Cells)) > width):
			return t.misfit(i)
		case len(filled(row.Cells)) > len(names):
			return t.unnamed(len(filled(row.Cells)) - 1)
		case !t.format.noHeader && len(names) > 1 && slices.EqualFunc(row.Cells[:len(names)], names, func(cell, name string) bool { return strings.Trim(cell, " \uFEFF") == name }):
			return t.errorf(row.Line, "this row repeats the header; remove it")
		}
		t.Rows[i].Cells = row.Cells[:len(names)]
	}
	t.Header.Cells = names
	return nil
}

// misfit is the error for a row with too few or too many values. Its place tells which setting may help.
func (t *Table) misfit(i int) error {
	row, width := t.Rows[i], len(filled(t.Header.Cells))
	expected := fmt.Sprintf("the header on line %d has %d", t.Header.Line, width)
	if t.format.noHeader {
		expected = fmt.Sprintf("columns names %d", width)
	}
	hint := ""
	switch rest := len(t.Rows) - i; {
	case width == 1 && t.format.noHeader:
		hint = "; name every column, or, if each line is one value, " + oneColumnRemedy
	case width == 1:
		hint = "; if that is not the header, set header_line, or, if each line is one value, " + oneColumnRemedy
	case i == 0 && t.format.noHeader:
		hint = "; name every column, set separator, or remove the row if it is a title"
	case i == 0:
		hint = "; if that is not the header, or not the separator, set header_line or separator"
	case rest <= footerReach && len(row.Cells) < width:
		hint = fmt.Sprintf("; if the data ends above it, set footer_rows = %d", rest+t.format.footerRows)
	}
	return t.errorf(row.Line, "this row has %d values, but %s, separated by %q%s", len(row.Cells), expected, t.format.separator, hint)
}

const oneColumnRemedy = `set separator to a character that the file lacks, such as "\t"`

func (t *Table) unnamed(column int) error {
	return t.errorf(t.Header.Line, "column %d has values but no name; name it, or, if the names are on another line, set header_line", column+1)
}

// checkColumns also drops the columns with no name and no values, which spreadsheets leave behind.
func (t *Table) checkColumns() error {
	seen, named := map[string]bool{}, []int{}
	for i, name := range t.Header.Cells {
		switch {
		case seen[name]:
			return t.errorf(t.Header.Line, "two columns are named %q", name)
		case name != "":
			seen[name], named = true, append(named, i)
		case slices.ContainsFunc(t.Rows, func(row Row) bool { return !isBlank(row.Cells[i]) }):
			return t.unnamed(i)
		}
	}
	if len(named) < len(t.Header.Cells) {
		t.Header.keep(named)
		for i := range t.Rows {
			t.Rows[i].keep(named)
		}
	}
	return nil
}

// keep takes columns in ascending order.
func (r *Row) keep(columns []int) {
	for to, from := range columns {
		r.Cells[to] = r.Cells[from]
	}
	r.Cells = r.Cells[:len(columns)]
}
