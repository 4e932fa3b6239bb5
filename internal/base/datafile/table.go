// Package datafile reads delimited data files, as people and spreadsheets save
// them. What could be read in two ways is an error that names the setting
// which settles it, never a guess.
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

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// filled returns cells without the blank ones at the end.
func filled(cells []string) []string {
	for len(cells) > 0 && isBlank(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// Format settles what a file may leave open. The zero Format leaves all to the file.
type Format struct {
	separator  rune
	headerLine int
	// noHeader is set by header_line = 0.
	noHeader bool
	// columns are names that the header has, or, in a file without one, those of all the columns.
	columns []string
	// footerRows counts the rows at the end that are not data. footerKnown says that it was set, if only to 0.
	footerRows  int
	footerKnown bool
	decimal     rune
	dateOrder   string
	zone        *time.Location
}

// Settings returns the names that Set takes, as a configuration writes them.
func Settings() []string {
	return []string{"separator", "header_line", "footer_rows", "decimal", "date_order", "timezone"}
}

// Set takes the text of one of the Settings. Its error says what that must be.
func (f *Format) Set(name, text string) (err error) {
	switch r, size := utf8.DecodeRuneInString(text); name {
	case "separator":
		if size != len(text) || strings.ContainsRune("\"\r\n\x00\uFFFD", r) {
			return errors.New(`a separator is one character, such as ";" or "\t"`)
		}
		f.separator = r
	case "header_line":
		if f.headerLine, err = strconv.Atoi(text); err != nil || f.headerLine < 0 {
			return errors.New("the header's line is a whole number from 1, or 0 for a file without a header")
		}
		f.noHeader = f.headerLine == 0
	case "footer_rows":
		if f.footerRows, err = strconv.Atoi(text); err != nil || f.footerRows < 0 {
			return errors.New("the number of rows to leave out at the end is a whole number, from 0")
		}
		f.footerKnown = true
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

// SetColumns takes the names in the setting columns, which is a list and so not among the Settings.
func (f *Format) SetColumns(names []string) { f.columns = names }

// NormalizeName returns what the spellings of a column's name share: "User ID", "user_id" and "userId" are one name.
func NormalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Column returns the index of the column of that name, or else of the only one that is another spelling of it.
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
		// The columns are not listed: in a file with no header, they are a row, which may hold secrets.
		hint := strings.TrimSuffix("."+suggest.DidYouMean(name, names), ".")
		return 0, t.errorf(t.Header.Line, "there is no column %q; if the names are on another line, set header_line; "+
			"if the file has none, set header_line = 0 and list all %d in columns%s", name, len(names), hint)
	}
	if j := slices.IndexFunc(names[i+1:], matches); j >= 0 {
		return 0, t.errorf(t.Header.Line, "%q could be column %q or %q; spell it as the file does", name, names[i], names[i+1+j])
	}
	return i, nil
}

// has reports whether a cell is a name, in any spelling.
func (r Row) has(name string) bool {
	folded := NormalizeName(name)
	return slices.ContainsFunc(r.Cells, func(cell string) bool { return NormalizeName(cell) == folded })
}

var gaps = []string{"", "null", "undefined", "nan", "none", "na", "n/a", "#n/a"}

// isGap reports whether a cell stands for no value.
func isGap(cell string) bool {
	cell = strings.TrimSpace(cell)
	return slices.ContainsFunc(gaps, func(gap string) bool { return len(gap) == len(cell) && strings.EqualFold(gap, cell) })
}
