package datafile

import (
	"bytes"
	"encoding/csv"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// A file gives an error that names it, or gives a whole table that reads the same once it is written plainly.
func FuzzRead(f *testing.F) {
	fuzztest.Run(f, 1500, slices.Sorted(maps.Keys(savedForms)), func(t *testing.T, text string) {
		table, err := Read("f.csv", []byte(text), Format{})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.csv") {
				t.Errorf("the error names no file: %v", err)
			}
			return
		}
		records, line := [][]string{make([]string, len(table.Header.Cells))}, table.Header.Line
		for i, name := range table.Header.Cells {
			if records[0][i] = strings.Repeat("~", i+1); name == "" || slices.Index(table.Header.Cells, name) != i {
				t.Fatalf("the header is %q", table.Header.Cells)
			}
		}
		for _, row := range table.Rows {
			if row.Line <= line || len(row.Cells) != len(records[0]) {
				t.Fatalf("after line %d comes %v", line, row)
			}
			records, line = append(records, row.Cells), row.Line
		}
		var plain bytes.Buffer
		_ = csv.NewWriter(&plain).WriteAll(records) // a buffer takes all
		again, err := Read("f.csv", plain.Bytes(), Format{separator: ',', headerLine: 1})
		if err != nil || !slices.EqualFunc(again.Rows, table.Rows, func(a, b Row) bool {
			return slices.Equal(a.Cells, b.Cells)
		}) {
			t.Errorf("%v, written as %q, reads as %v, %v", table.Rows, &plain, again, err)
		}
	})
}

// No row is lost from a file without a header.
func FuzzReadWithoutHeader(f *testing.F) {
	corpus := []string{"ann,1\nbob,2\nTotal,3\n", "5\";\"a\"\"b\"\n(x; y);z\n", "a , b\n\nc , d\n"}
	fuzztest.Run(f, 1000, corpus, func(t *testing.T, text string) {
		table, err := Read("f.csv", []byte(text), formatOf(t, "header_line=0 columns=p,q"))
		if err != nil || !utf8.ValidString(text) || strings.ContainsAny(text, "\"\r=\ufeff") {
			return
		}
		rows := 0
		for line := range strings.Lines(text) {
			if !isBlank(strings.ReplaceAll(line, string(table.format.separator), "")) {
				rows++
			}
		}
		if len(table.Rows) != rows {
			t.Errorf("%d lines gave %v", rows, table.Rows)
		}
	})
}

func FuzzSeries(f *testing.F) {
	corpus := []string{
		"Visits\n\nt;v\n31.10.2014 18:00;1.200,5\n31.10.2014 19:00;null\n30.10.2014;2\n",
		"t,v\n11/1/2014 1:00 AM,1\n11/2/2014 1:00 AM,\"1,200.5\"\n11/2/2014 1:00 AM,3\n11/13/2014,\n",
		"t\tv\n1414780200\t1e3\n1414780200500\t0\n2014-11-01T00:00+02:00\t7\n",
	}
	formats := []Format{{}, formatOf(f, "timezone=America/Chicago date_order=mdy decimal=.")}
	fuzztest.Run(f, 1000, corpus, func(t *testing.T, text string) {
		for _, format := range formats {
			table, err := Read("f.csv", []byte(text), format)
			if err != nil {
				continue
			}
			samples, err := table.Series(Selection{})
			if err == nil && len(samples) < 2 {
				t.Errorf("there are %d samples", len(samples))
			}
			for i, s := range samples {
				if !(s.Value >= 0) || math.IsInf(s.Value, 0) || i > 0 && !s.At.After(samples[i-1].At) {
					t.Errorf("the samples are %v", samples)
				}
			}
		}
	})
}

// A time reads the same once it is written in ISO 8601.
func FuzzTimestamp(f *testing.F) {
	fuzztest.Run(f, 1500, writtenTimes, func(t *testing.T, text string) {
		stamp, err := ParseTimestamp(text)
		if err != nil {
			return
		}
		iso := stamp.at.Format(time.RFC3339Nano)
		if again, err := ParseTimestamp(iso); err != nil || !again.at.Equal(stamp.at) {
			t.Errorf("%s reads as %v, %v", iso, again, err)
		}
	})
}

// A number keeps every digit, and can be parsed.
func FuzzNumber(f *testing.F) {
	digits := func(text string) string {
		return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !isDigit(r) }), "")
	}
	seeds := []string{"1,234.5", "-1.234.567,25e3", "12,34,567", ".5", "1 200"}
	fuzztest.Run(f, 500, seeds, func(t *testing.T, text string) {
		for decimal := range notations {
			plain := normalizeNumber(text, decimal)
			if _, ok := new(big.Float).SetString(plain); plain != "" && (!ok || digits(plain) != digits(text)) {
				t.Errorf("with %q it is %q", decimal, plain)
			}
		}
	})
}
