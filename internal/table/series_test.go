package table

import (
	"fmt"
	"strings"
	"testing"
)

// played gives a series as seconds=value, or its error.
func played(t *testing.T, text, from string) string {
	t.Helper()
	table, err := Read("f.csv", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var s Selection
	if from != "" {
		stamp, err := ParseStamp(from)
		if err != nil {
			t.Fatal(err)
		}
		s.From = &stamp
	}
	samples, err := table.Series(s)
	if err != nil {
		return err.Error()
	}
	out := ""
	for _, sample := range samples {
		out += fmt.Sprintf("[%v=%v]", sample.At.Sub(samples[0].At).Seconds(), sample.Value)
	}
	return out
}

func TestTimesAsTheyAreWritten(t *testing.T) {
	for _, pair := range [][2]string{
		{"2014-10-31 23:30", "2014-11-01"},
		{"2014/1/2 9:00:00", "2014-01-02T09:30:00.000"},
		{"2014-01-02 11:45 AM", "2014-01-02 12:15:00 pm"},
		{"2014-11-02T01:45:00-04:00", "2014-11-02 01:15 -0500"},
		{"2014-11-02T01:45Z", "2014-11-02 02:15:00 UTC"},
		{"1414778400.5", "1414780200500"},
	} {
		if got := played(t, "t,v\n"+pair[1]+",2.5\n"+pair[0]+", 1\n", ""); got != "[0=1][1800=2.5]" {
			t.Errorf("%q: %s", pair, got)
		}
	}
}

func TestSeriesWindowsAndFaults(t *testing.T) {
	const first = "t,v\n2014-01-01 00:00,1\n"
	for _, tc := range []struct{ text, from, want string }{
		{"t,v\n2014-01-01 00:00+02,-1\n2014-01-01 01:00+02,2\n2014-01-01 02:00+02,3\n", "2014-01-01 01:00", "[0=2][3600=3]"},
		{"t,v\n2014-01-01 00:00+02,1\n2014-01-01 01:00+01,2\n", "2014-01-01", "line 3: the offset from UTC changes"},
		{first, "2015-01-01", "no rows in the window"},
		{first, "", "line 2: this is the only row"},
		{first + "2014-01-02,-1\n", "", "line 3: the value must be"},
		{first + "2014-01-02,NaN\n", "", "line 3: the value must be"},
		{first + "2014-01-02,1e999\n", "", "line 3: the value must be"},
		{first + "2014-01-02,\n", "", "line 3: the value is empty"},
		{first + "2014-01-02,\"1,234\"\n", "", `line 3: "1,234" is not a plain number`},
		{first + "01/02/2014,1\n", "", `line 3: in the time column, "t": "01/02/2014" is not a time`},
		{first + "2014-02-30,1\n", "", "there is no such date"},
		{first + "2014010203,1\n", "", "could be Unix time or"},
		{first + "2014-01-02 00:00Z,1\n", "", "line 3: only one of"},
		{first + "2014-01-01,2\n", "", "line 3: this row has the same time as line 2"},
		{"2014-01-01,1\n2014-01-02,2\n2014-01-03,2\n", "", `line 1: "2014-01-01" is a time`},
		{"t;v\n2014-01-01;900\n2014-01-02;1.200\n", "", "line 3: in a file with semicolons"},
	} {
		if got := played(t, tc.text, tc.from); !strings.Contains(got, tc.want) {
			t.Errorf("%q: got %s, want %s", tc.text, got, tc.want)
		}
	}
}
