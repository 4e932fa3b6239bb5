package client

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
)

// The driver can bind a decimal only as text, and the server converts text to a double in an expression such as
// "balance + ?". castDecimals wraps such placeholders in a CAST, to keep every digit.

const (
	maxPrecision    = 65
	maxMySQLScale   = 30
	maxMariaDBScale = 38
)

// tokenPattern matches a comment, quoted text, a word or any other character. escape matches a backslash in a string.
func tokenPattern(escape string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		const comment = `/\*M?!\d*|/\*.*?\*/|(?:#|--\s)[^\n]*`
		quoted := `'(?:` + escape + `|[^'\\])*'|"(?:` + escape + `|[^"\\])*"|` + "`[^`]*`"
		return regexp.MustCompile(`(?s)` + comment + `|` + quoted + `|[\w$]+|\S`)
	})
}

var (
	tokensWithEscapes    = tokenPattern(`\\.`)
	tokensWithoutEscapes = tokenPattern(`\\`)
	addedCast            = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`CAST\(\? AS DECIMAL\(65,\d+\)\)`)
	})
)

type token struct {
	text   string // in upper case
	offset int
}

// tokenize splits a statement into tokens. It leaves out comments, except for the content of /*! executable */ ones.
func tokenize(text statement, pattern *regexp.Regexp) (tokens []token) {
	for _, span := range pattern.FindAllStringIndex(string(text), -1) {
		word := strings.ToUpper(string(text[span[0]:span[1]]))
		if !strings.HasPrefix(word, "/*") && !strings.HasPrefix(word, "--") && word[0] != '#' {
			tokens = append(tokens, token{word, span[0]})
		}
	}
	return tokens
}

// placeholder is one ? of a statement.
type placeholder struct {
	offset int
	// typed says that the server converts the value straight to the type of a column or of a procedure's parameter. It
	// needs no cast, so a statement that only stores decimals is prepared once, whatever their scales.
	typed bool
}

func findPlaceholders(tokens []token) (found []placeholder) {
	at := func(i int) string {
		if i < 0 || i >= len(tokens) {
			return ""
		}
		return tokens[i].text
	}
	var lists []bool // for each open parenthesis, whether it holds a row to insert or a procedure's arguments
	inValues := false
	for i, t := range tokens {
		before, after := at(i-1), at(i+1)
		switch {
		case t.text == "(":
			inserts := at(0) == "INSERT" || at(0) == "REPLACE"
			if len(lists) == 0 {
				inValues = inserts && (before == "VALUES" || before == "VALUE" || inValues && before == ",")
			}
			lists = append(lists, len(lists) == 0 && (inValues || at(0) == "CALL"))
		case t.text == ")" && len(lists) > 0:
			lists = lists[:len(lists)-1]
		case t.text == "?":
			inValueList := len(lists) == 1 && lists[0] && (before == "(" || before == ",") && (after == ")" || after == ",")
			assigned := before == "=" && isName(at(i-2)) &&
				slices.Contains([]string{"", ";", ",", ")", "WHERE", "AND", "OR"}, after)
			found = append(found, placeholder{t.offset, inValueList || assigned})
		}
	}
	return found
}

func endsInWord(text []byte) bool {
	last, _ := utf8.DecodeLastRune(text)
	return unicode.IsLetter(last) || unicode.IsDigit(last)
}

func isName(word string) bool {
	return word != "" && (word[0] == '`' || word[0] == '_' || word[0] >= 'A' && word[0] <= 'Z')
}

// decimalScale returns how many places arg needs, if it is a number that is bound as text and fits a DECIMAL.
func decimalScale(arg sdk.JSON, maxScale int) (scale int, ok bool) {
	value := gjson.Parse(string(arg))
	if value.Type != gjson.Number {
		return 0, false
	}
	if _, isText := driverValue(value).(string); !isText {
		return 0, false
	}
	mantissa, power, _ := strings.Cut(strings.ToLower(value.Raw), "e")
	whole, places, _ := strings.Cut(strings.TrimPrefix(mantissa, "-"), ".")
	exponent, _ := strconv.ParseInt(power, 10, 16) // 0 if there is none, and far out of range if it is too long
	scale = max(len(places)-int(exponent), 0)
	return scale, scale <= maxScale && len(whole)+int(exponent)+scale <= maxPrecision
}

// castDecimals returns q's statement with a CAST around each decimal's placeholder. The values are still only bound.
func (c *mySQLConnection) castDecimals(q *query) statement {
	var text []byte
	copiedTo := 0
	for i, arg := range q.Args {
		scale, ok := decimalScale(arg, c.maxScale)
		if !ok {
			continue
		}
		found := c.placeholders(q.Text)
		if len(found) != len(q.Args) || found[i].typed {
			continue
		}
		text = append(text, q.Text[copiedTo:found[i].offset]...)
		if endsInWord(text) {
			text = append(text, ' ')
		}
		text = append(text, "CAST(? AS DECIMAL(65,"+strconv.Itoa(scale)+"))"...)
		copiedTo = found[i].offset + len("?")
	}
	if text == nil {
		return q.Text
	}
	return statement(text) + q.Text[copiedTo:]
}

func (c *mySQLConnection) placeholders(text statement) []placeholder {
	found, known := c.placeholderCache[text]
	if !known {
		pattern := tokensWithEscapes
		if c.hasStatus(statusNoBackslashEscapes) {
			pattern = tokensWithoutEscapes
		}
		found = findPlaceholders(tokenize(text, pattern()))
		c.placeholderCache[text] = found
	}
	return found
}

// withoutCasts removes the provider's casts from the names of columns that are named after their expression.
func withoutCasts(columns []string) []string {
	for i, name := range columns {
		if strings.Contains(name, "CAST(?") {
			columns[i] = addedCast().ReplaceAllLiteralString(name, "?")
		}
	}
	return columns
}

func bind(args []sdk.JSON) []driver.NamedValue {
	values := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		values[i] = driver.NamedValue{Ordinal: i + 1, Value: driverValue(gjson.Parse(string(arg)))}
	}
	return values
}

// driverValue converts an argument to a driver value. A fraction stays text, which keeps every digit.
func driverValue(value gjson.Result) driver.Value {
	if value.Type != gjson.Number && value.Type != gjson.JSON {
		return value.Value()
	}
	if n, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(value.Raw, 10, 64); err == nil {
		return n
	}
	return value.Raw
}

type mySQLRows interface {
	driver.RowsNextResultSet
	ColumnTypeDatabaseTypeName(index int) string
}

// readRows reads every set of rows, since a procedure may return several.
func readRows(rows mySQLRows, into *rowWriter) (err error) {
	for err == nil {
		columns := withoutCasts(rows.Columns())
		row := make([]driver.Value, len(columns))
		for err = rows.Next(row); err == nil; err = rows.Next(row) {
			into.add(columns, func(dst []byte, i int) []byte {
				return appendMySQLCell(dst, rows.ColumnTypeDatabaseTypeName(i), row[i])
			})
		}
		if errors.Is(err, io.EOF) {
			err = rows.NextResultSet()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func withoutZerofill(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' && number[1] != '.' {
		number = number[1:]
	}
	return number
}

func appendMySQLCell(dst []byte, kind string, cell driver.Value) []byte {
	switch cell := cell.(type) {
	case nil:
		return append(dst, "null"...)
	case time.Time:
		if kind == "DATE" {
			return appendTime(dst, cell, time.DateOnly)
		}
		return appendTime(dst, cell.UTC(), time.RFC3339Nano)
	case []byte:
		switch {
		case strings.HasSuffix(kind, "DECIMAL") || strings.HasSuffix(kind, "INT"):
			return appendValue(dst, withoutZerofill(cell))
		case kind == "JSON":
			return appendValue(dst, cell)
		case kind == "BIT" || kind == "GEOMETRY" || kind == "VECTOR" || strings.HasSuffix(kind, "BLOB") ||
			strings.HasSuffix(kind, "BINARY"):
			return appendBytes(dst, cell)
		}
		return appendText(dst, cell)
	}
	return fmt.Append(dst, cell) // a number or a bool
}
