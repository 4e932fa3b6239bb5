package datafile

import (
	"errors"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/simload/simload/internal/base/tz"
)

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
