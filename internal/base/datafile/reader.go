package datafile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"strings"
)

// rowReader gives the rows of a text that are not empty.
type rowReader struct {
	csv  *csv.Reader
	text []byte
	// skipped counts the lines of the file that come before the text.
	skipped int
	// start is the offset at which the search for the latest row began.
	start int64
	// line is one of the text's, from 1, and lineStart its offset. They only move on.
	line, lineStart int
}

// newRowReader takes a text that starts on that line of the file.
func newRowReader(text []byte, line int, separator rune) *rowReader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes = separator, -1, true
	// Columns that are aligned with spaces, as by uniq -c, have any number of them in front.
	r.TrimLeadingSpace = separator == ' ' && bytes.HasPrefix(text, []byte(" "))
	return &rowReader{csv: r, text: text, skipped: line - 1, line: 1}
}

// next returns io.EOF at the end.
func (r *rowReader) next() (Row, error) {
	for {
		r.start = r.csv.InputOffset()
		cells, err := r.csv.Read()
		if err != nil {
			return Row{}, err
		}
		if len(filled(cells)) > 0 {
			line, _ := r.csv.FieldPos(0)
			return Row{r.skipped + line, cells}, nil
		}
	}
}

// checkQuotes takes the latest row. The library allows a quote inside an unquoted cell only together with
// stray ones in a quoted cell, where one that is not closed would swallow the rows after it.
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

// source returns the text from the start of one of the latest row's cells.
func (r *rowReader) source(cell int) []byte {
	line, column := r.csv.FieldPos(cell)
	for ; r.line < line; r.line++ {
		r.lineStart += bytes.IndexByte(r.text[r.lineStart:], '\n') + 1
	}
	return r.text[r.lineStart+column-1:]
}

// padding says on which sides of a separator spaces are layout, and not data.
type padding struct{ before, after bool }

// parse reads text, which starts on that line of the file: with the header, unless t has one.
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
			break // the end: the reader takes any text
		}
		if err := r.checkQuotes(row); err != nil {
			return t.errorf(row.Line, `%w; put such a value in double quotes, and write each " in it twice`, err)
		}
		if count += len(row.Cells); count > maxCells {
			return t.errorf(row.Line, "the file has more than the limit of %d million cells; leave out the columns or rows that are not needed", maxCells/1_000_000)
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

// endsLinesInSpaces reports whether every line at the head of a text does, of which there are several.
func endsLinesInSpaces(text []byte) bool {
	text = bytes.TrimRight(text[:min(len(text), headBytes)], "\n")
	lines := bytes.Count(text, []byte("\n"))
	return lines > 1 && bytes.Count(text, []byte(" \n")) == lines
}
