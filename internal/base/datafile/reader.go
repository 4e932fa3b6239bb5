package datafile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// rowReader reads the non-empty rows of a text.
type rowReader struct {
	csv  *csv.Reader
	text []byte
	// skipped counts the lines of the file that come before the text.
	skipped int
	// start is the offset at which the last call of csv.Read began.
	start int64
	// line is a line number in text, from 1, and lineStart its offset. They only increase.
	line, lineStart int
}

// newRowReader returns a reader for a text that starts on the given line of its file.
func newRowReader(text []byte, line int, separator rune) *rowReader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes = separator, -1, true
	// Columns that are aligned with spaces, as by uniq -c, have any number of them in front.
	r.TrimLeadingSpace = separator == ' ' && bytes.HasPrefix(text, []byte(" "))
	return &rowReader{csv: r, text: text, skipped: line - 1, line: 1}
}

// next returns the next non-empty row, or io.EOF at the end.
func (r *rowReader) next() (Row, error) {
	for {
		r.start = r.csv.InputOffset()
		cells, err := r.csv.Read()
		if err != nil {
			return Row{}, err
		}
		if len(trimBlankTail(cells)) > 0 {
			line, _ := r.csv.FieldPos(0)
			return Row{r.skipped + line, cells}, nil
		}
	}
}

// checkQuotes validates the quotes of the row just read. encoding/csv needs LazyQuotes to allow a quote inside an
// unquoted cell, but then also accepts an unclosed quoted cell, which would swallow the rows after it.
func (r *rowReader) checkQuotes(row Row) error {
	if bytes.IndexByte(r.text[r.start:r.csv.InputOffset()], '"') < 0 {
		return nil
	}
	for i, cell := range row.Cells {
		rest, quoted := bytes.CutPrefix(r.source(i), []byte(`"`))
		switch {
		case quoted && !bytes.HasPrefix(rest, []byte(strings.ReplaceAll(cell, `"`, `""`)+`"`)):
			return csv.ErrQuote
		case !quoted && strings.HasPrefix(strings.TrimSpace(cell), `"`):
			return errors.New("a value starts with a space and a quote, which may or may not be part of it")
		}
	}
	return nil
}

// source returns the rest of the text, from the start of a cell of the row just read.
func (r *rowReader) source(cell int) []byte {
	line, column := r.csv.FieldPos(cell)
	for ; r.line < line; r.line++ {
		r.lineStart += bytes.IndexByte(r.text[r.lineStart:], '\n') + 1
	}
	return r.text[r.lineStart+column-1:]
}

// padding says on which sides of a separator spaces are to be trimmed.
type padding struct{ before, after bool }

// parse reads the rows of a text that starts on the given line. The first becomes t.Header, unless that is set.
func (t *Table) parse(text []byte, line int, spaces padding) error {
	r := newRowReader(text, line, t.format.separator)
	if spaces.after && !isBlank(string(t.format.separator)) {
		r.csv.TrimLeadingSpace = true
	}
	padsLines := endsLinesInSpaces(text)
	t.Rows = make([]Row, 0, min(bytes.Count(text, []byte("\n")), maxCells))
	for count := 0; ; {
		row, err := r.next()
		if err != nil {
			break // io.EOF: with LazyQuotes there is no other error
		}
		if err := r.checkQuotes(row); err != nil {
			return t.errorf(row.Line, `%w; put such a value in double quotes, and write each " in it twice`, err)
		}
		count += len(row.Cells)
		if count > maxCells {
			return t.errorf(row.Line, "the file has more than the limit of %d million cells; "+
				"leave out the columns or rows that are not needed", maxCells/1_000_000)
		}
		if spaces.before || t.Header.Cells == nil {
			for i, cell := range row.Cells {
				row.Cells[i] = strings.TrimSpace(cell)
			}
		}
		if padsLines {
			last := len(row.Cells) - 1
			row.Cells[last] = strings.TrimRight(row.Cells[last], " ")
		}
		if t.Header.Cells == nil {
			t.Header = row
		} else {
			t.Rows = append(t.Rows, row)
		}
	}
	if t.format.footerRows > len(t.Rows) {
		return t.errorf(line, "footer_rows is %d, but there are only %d rows", t.format.footerRows, len(t.Rows))
	}
	t.Rows = t.Rows[:len(t.Rows)-t.format.footerRows]
	return t.checkRows()
}

// endsLinesInSpaces reports whether the head of a text has several lines, all of which end in a space.
func endsLinesInSpaces(text []byte) bool {
	text = bytes.TrimRight(text[:min(len(text), headBytes)], "\n")
	lines := bytes.Count(text, []byte("\n"))
	return lines > 1 && bytes.Count(text, []byte(" \n")) == lines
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
		n++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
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

// checkRows checks the width of every row, and trims the empty cells to the right of the last named column.
func (t *Table) checkRows() error {
	width, names := len(t.Header.Cells), trimBlankTail(t.Header.Cells)
	if len(names) == 0 {
		return t.errorf(1, "the file is empty; it needs a row of column names")
	}
	// If only some rows end in a separator, an unquoted separator inside a value may have shifted their cells.
	allWider := !slices.ContainsFunc(t.Rows, func(row Row) bool { return len(row.Cells) <= width })
	isName := func(cell, name string) bool { return strings.Trim(cell, " \uFEFF") == name }
	for i, row := range t.Rows {
		switch n := len(row.Cells); {
		case n < len(names), n > width && (!allWider || len(trimBlankTail(row.Cells)) > width):
			return t.widthError(i)
		case len(trimBlankTail(row.Cells)) > len(names):
			return t.unnamedColumnError(len(trimBlankTail(row.Cells)) - 1)
		case !t.format.noHeader && len(names) > 1 && slices.EqualFunc(row.Cells[:len(names)], names, isName):
			return t.errorf(row.Line, "this row repeats the header; remove it")
		}
		t.Rows[i].Cells = row.Cells[:len(names)]
	}
	t.Header.Cells = names
	return nil
}

// widthError describes row i, which has too few or too many values. The hint depends on where the row is.
func (t *Table) widthError(i int) error {
	row, width := t.Rows[i], len(trimBlankTail(t.Header.Cells))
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
	case rest <= maxFooterRows && len(row.Cells) < width:
		hint = fmt.Sprintf("; if the data ends above it, set footer_rows = %d", rest+t.format.footerRows)
	}
	return t.errorf(row.Line, "this row has %d values, but %s, separated by %q%s",
		len(row.Cells), expected, t.format.separator, hint)
}

const oneColumnRemedy = `set separator to a character that the file lacks, such as "\t"`

func (t *Table) unnamedColumnError(column int) error {
	return t.errorf(t.Header.Line,
		"column %d has values but no name; name it, or, if the names are on another line, set header_line", column+1)
}

// checkColumns checks the column names, and drops columns with no name and no values, as spreadsheets leave.
func (t *Table) checkColumns() error {
	seen, named := map[string]bool{}, []int{}
	for i, name := range t.Header.Cells {
		switch {
		case seen[name]:
			return t.errorf(t.Header.Line, "two columns are named %q", name)
		case name != "":
			seen[name] = true
			named = append(named, i)
		case slices.ContainsFunc(t.Rows, func(row Row) bool { return !isBlank(row.Cells[i]) }):
			return t.unnamedColumnError(i)
		}
	}
	if len(named) < len(t.Header.Cells) {
		t.Header.keepColumns(named)
		for i := range t.Rows {
			t.Rows[i].keepColumns(named)
		}
	}
	return nil
}

// keepColumns drops all cells but those at the given indexes, which must ascend.
func (r *Row) keepColumns(columns []int) {
	for to, from := range columns {
		r.Cells[to] = r.Cells[from]
	}
	r.Cells = r.Cells[:len(columns)]
}
