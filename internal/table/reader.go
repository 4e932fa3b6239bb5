package table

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
