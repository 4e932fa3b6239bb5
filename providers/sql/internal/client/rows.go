package client

import (
	"database/sql/driver"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
)

// rowWriter counts rows and, if keep is set, writes them as JSON until it reaches its limit.
type rowWriter struct {
	keep  bool
	limit int
	count int64
	text  []byte
}

func (t *rowWriter) full() bool { return len(t.text)+len("[]") > t.limit && t.count > 0 }

// add adds a row. It calls cell to append the value of each column.
func (t *rowWriter) add(columns []string, cell func(dst []byte, column int) []byte) {
	t.count++
	if !t.keep || t.full() && len(t.text) > 0 {
		return
	}
	if t.count > 1 {
		t.text = append(t.text, ',')
	}
	t.text = append(t.text, '{')
	for i, name := range columns {
		if i > 0 {
			t.text = append(t.text, ',')
		}
		t.text = cell(append(gjson.AppendJSONString(t.text, name), ':'), i)
	}
	t.text = append(t.text, '}')
}

func (t *rowWriter) json() sdk.JSON { return sdk.JSON("[" + string(t.text) + "]") }

func appendText(dst, text []byte) []byte { return gjson.AppendJSONString(dst, string(text)) }

// appendValue appends a number or a JSON document verbatim. What is not valid JSON, such as NaN, becomes a string.
func appendValue(dst, text []byte) []byte {
	if gjson.ValidBytes(text) {
		return append(dst, text...)
	}
	return appendText(dst, text)
}

func appendBytes(dst, content []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), content), '"')
}

func appendTime(dst []byte, t time.Time, layout string) []byte {
	return append(t.AppendFormat(append(dst, '"'), layout), '"')
}

func bind(args []sdk.JSON) []driver.NamedValue {
	values := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		values[i] = driver.NamedValue{Ordinal: i + 1, Value: parameter(gjson.Parse(string(arg)))}
	}
	return values
}

// parameter converts an argument to a driver value. A fraction stays text, which keeps every digit.
func parameter(value gjson.Result) driver.Value {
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
