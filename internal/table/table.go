// Package table reads delimited data files, as people and spreadsheets save
// them. What could be read in two ways is an error that names the setting
// which settles it, never a guess.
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
)

// maxCells bounds memory, which a file's size alone does not: a cell of one byte costs many.
const maxCells = 25_000_000

// Table is a file's rows under its header.
type Table struct {
	File string
	// Header holds the columns' names, which differ and are not empty.
	Header Row
	// Rows leaves out the empty ones. Each has a cell for every column.
	Rows []Row

	// format has the separator that was found.
	format Format
}

// Row is one record. Its cells are text, so an id keeps its leading zeros.
type Row struct {
	// Line is where the row starts in the file, from 1.
	Line  int
	Cells []string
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
	found, err := t.findLayout(text)
	if err != nil {
		return nil, err
	}
	t.format.separator = found.separator
	if err := t.parse(fromLine(text, found.header), found.header); err != nil {
		return nil, err
	}
	return t, t.checkColumns()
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

func newReader(text []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord = separator, -1
	return r
}

// parse reads text, which starts with the header, on that line of the file.
func (t *Table) parse(text []byte, line int) error {
	r, separator := newReader(text, t.format.separator), string(t.format.separator)
	// Spaces beside a separator are layout if the header has them too, and otherwise data.
	first, _, _ := bytes.Cut(text, []byte("\n"))
	r.TrimLeadingSpace = !isBlank(separator) && bytes.Contains(first, []byte(separator+" "))
	padded := bytes.Contains(first, []byte(" "+separator))
	t.Rows = make([]Row, 0, min(bytes.Count(text, []byte("\n")), maxCells))
	for count := 0; ; {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return t.checkRows()
		} else if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return t.errorf(line-1+fault.StartLine, `%w; put such a value in double quotes, and write each " in it twice`, fault.Err)
		} else if err != nil {
			return err
		}
		if len(filled(cells)) == 0 {
			continue
		}
		at, _ := r.FieldPos(0)
		row := Row{line - 1 + at, cells}
		if count += len(cells); count > maxCells {
			return t.errorf(row.Line, "the file has more than the limit of %d million cells; leave out the columns or rows that are not needed", maxCells/1_000_000)
		}
		if padded || t.Header.Cells == nil {
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
			}
		}
		if t.Header.Cells == nil {
			t.Header = row
		} else {
			t.Rows = append(t.Rows, row)
		}
	}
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
			return t.errorf(row.Line, "this row has %d values, but the header on line %d has %d, separated by %q%s", n, t.Header.Line, len(names), t.format.separator, t.layoutHint(i))
		case len(filled(row.Cells)) > len(names):
			return t.unnamed(len(filled(row.Cells)) - 1)
		case len(names) > 1 && slices.EqualFunc(row.Cells[:len(names)], names, func(cell, name string) bool { return strings.Trim(cell, " \uFEFF") == name }):
			return t.errorf(row.Line, "this row repeats the header; remove it")
		}
		t.Rows[i].Cells = row.Cells[:len(names)]
	}
	t.Header.Cells = names
	return nil
}

// layoutHint ends a message on a row that does not fit. If it is the first, the fault may be the header's.
func (t *Table) layoutHint(row int) string {
	if row > 0 {
		return ""
	}
	return "; if that is not the header, or not the separator, set header_line or separator"
}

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
