// Package datafile reads delimited data files, such as CSV, as people and spreadsheets save them. It detects the
// separator, the header and the formats of numbers and times. Where a file could be read in two ways it does not guess,
// but reports the setting that would decide.
package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/tz"
)

// maxCells bounds memory, which a file's size alone does not: a cell of one byte costs many.
const maxCells = 25_000_000

// Table is a parsed file: a header and its rows.
type Table struct {
	File string
	// Header holds the column names, which are unique and not empty. For a file without a header, it has the names from
	// Format.SetColumns and the line of the first row.
	Header Row
	// Rows excludes empty rows. Each row has a cell for every column.
	Rows []Row
	// Ambiguity is set if the file has probably been misread.
	Ambiguity *Ambiguity

	// format is the caller's Format, completed with the separator and whether there is a header.
	format Format
}

// Row is one record. Its cells are text, so an id keeps its leading zeros.
type Row struct {
	// Line is where the row starts in the file, from 1.
	Line  int
	Cells []string
}

// Ambiguity is a sign that a file was misread, such as a last row that looks like totals. Read does not return it as an
// error, since a file that was once accepted and stored must still open. It never quotes a cell.
type Ambiguity struct {
	Line int
	// Reason ends with the setting that resolves the ambiguity.
	Reason string
}

func ambiguityf(line int, format string, args ...any) *Ambiguity {
	return &Ambiguity{line, fmt.Sprintf(format, args...)}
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
	if t.Ambiguity == nil && !format.footerSet {
		t.Ambiguity = t.totalsAmbiguity()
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
	// Spaces beside a separator are padding if the header has them too, and otherwise data.
	first, _, _ := bytes.Cut(text, []byte("\n"))
	separator := string(found.separator)
	spaces := padding{bytes.Contains(first, []byte(" "+separator)), bytes.Contains(first, []byte(separator+" "))}
	err = t.parse(text, found.header, spaces)
	if err == nil {
		err = t.checkColumns()
	}
	switch confirmed := slices.ContainsFunc(t.format.columns, t.Header.has); {
	case found.mayBeOneColumn && !confirmed:
		t.Ambiguity = ambiguityf(found.firstLine, "this could be the header of one column whose values hold %q, "+
			"or a title above a header on line %d; set header_line = %d or %[2]d",
			found.separator, found.header, found.firstLine)
	case err == nil && t.format.headerLine == 0:
		t.Ambiguity = t.headerAmbiguity(confirmed)
	}
	if err != nil && t.Ambiguity != nil {
		return t.errorf(t.Ambiguity.Line, "%s", t.Ambiguity.Reason)
	}
	return err
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

func trimBlankTail(cells []string) []string {
	for len(cells) > 0 && isBlank(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// Format holds the user's settings for reading a file. Whatever is not set is detected.
type Format struct {
	separator  rune
	headerLine int
	// noHeader is set by header_line = 0.
	noHeader bool
	// columns lists names that the header must have or, for a file without a header, the names of all columns.
	columns []string
	// footerRows counts the rows at the end that are not data. footerSet says that footer_rows was given, even as 0.
	footerRows int
	footerSet  bool
	decimal    rune
	dateOrder  string
	zone       *time.Location
}

// Settings returns the names that Set takes, as a configuration writes them.
func Settings() []string {
	return []string{"separator", "header_line", "footer_rows", "decimal", "date_order", "timezone"}
}

// Set parses the value of one of the Settings. Its error describes the valid values.
func (f *Format) Set(name, text string) (err error) {
	r, size := utf8.DecodeRuneInString(text)
	switch name {
	case "separator":
		if size != len(text) || strings.ContainsRune("\"\r\n\x00\uFFFD", r) {
			return errors.New(`a separator is one character, such as ";" or "\t"`)
		}
		f.separator = r
	case "header_line":
		f.headerLine, err = strconv.Atoi(text)
		if err != nil || f.headerLine < 0 {
			return errors.New("the header's line is a whole number from 1, or 0 for a file without a header")
		}
		f.noHeader = f.headerLine == 0
	case "footer_rows":
		f.footerRows, err = strconv.Atoi(text)
		if err != nil || f.footerRows < 0 {
			return errors.New("the number of rows to leave out at the end is a whole number, from 0")
		}
		f.footerSet = true
	case "decimal":
		if text != "." && text != "," {
			return errors.New(`the decimal mark is "." or ","`)
		}
		f.decimal = r
	case "date_order":
		if text != dayFirst && text != monthFirst && text != yearFirst {
			return errors.New(`the order of day, month and year is "dmy", "mdy" or "ymd"`)
		}
		f.dateOrder = text
	case "timezone":
		f.zone, err = tz.Load(text)
	default:
		return errors.New("there is no such setting")
	}
	return err
}

// SetColumns applies the `columns` setting, which is a list and so not among the Settings.
func (f *Format) SetColumns(names []string) { f.columns = names }

// NormalizeName maps the spellings of a column name, such as "User ID", "user_id" and "userId", to one form.
func NormalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Column returns the index of the column with that name, or else of the only one with the same normalized name.
func (t *Table) Column(name string) (int, error) {
	names, folded := t.Header.Cells, NormalizeName(name)
	if i := slices.Index(names, name); i >= 0 {
		return i, nil
	}
	matches := func(other string) bool { return NormalizeName(other) == folded }
	i := slices.IndexFunc(names, matches)
	if i < 0 && t.format.noHeader {
		return 0, t.errorf(t.Header.Line, "%q is not among the names in columns, which are %q", name, names)
	}
	if i < 0 {
		// The message does not list the columns: if the file has no header they are data, and may be secrets.
		hint := strings.TrimSuffix("."+suggest.DidYouMean(name, names), ".")
		return 0, t.errorf(t.Header.Line, "there is no column %q; if the names are on another line, set header_line; "+
			"if the file has none, set header_line = 0 and list all %d in columns%s", name, len(names), hint)
	}
	if j := slices.IndexFunc(names[i+1:], matches); j >= 0 {
		return 0, t.errorf(t.Header.Line, "%q could be column %q or %q; spell it as the file does",
			name, names[i], names[i+1+j])
	}
	return i, nil
}

// has reports whether the row contains a column name, in any spelling.
func (r Row) has(name string) bool {
	folded := NormalizeName(name)
	return slices.ContainsFunc(r.Cells, func(cell string) bool { return NormalizeName(cell) == folded })
}

var missingTexts = []string{"", "null", "undefined", "nan", "none", "na", "n/a", "#n/a"}

// isMissing reports whether a cell is empty or a marker for a missing value.
func isMissing(cell string) bool {
	cell = strings.TrimSpace(cell)
	isCell := func(text string) bool { return len(text) == len(cell) && strings.EqualFold(text, cell) }
	return slices.ContainsFunc(missingTexts, isCell)
}
