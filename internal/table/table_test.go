package table

import (
	"fmt"
	"strings"
	"testing"
)

func TestFilesAsTheyAreSaved(t *testing.T) {
	for text, line := range map[string]int{
		"id,name\n007,Zoë":                   2,
		"\ufeffid,name\r\n007,Zoë\r\n":       2,
		"\n \nid;name\n;\n\n007;Zoë\n;\n":    6,
		"id,name\r007,Zoë\r":                 2,
		"id\tname\n007\tZoë\n":               2,
		" id , name \n007, \"Zoë\"\n":        2,
		"\"id\",\"name\",,\n\"007\",Zoë,,\n": 2,
		"\xff\xfei\x00d\x00,\x00n\x00a\x00m\x00e\x00\n\x000\x000\x007\x00,\x00Z\x00o\x00\xeb\x00": 2,
	} {
		table, err := Read("f.csv", []byte(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := fmt.Sprintf("%q %v", table.Header.Cells, table.Rows); got != fmt.Sprintf(`["id" "name"] [{%d [007 Zoë]}]`, line) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestWhatCannotBeReadNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "line 1: the file is empty",
		"a,b\n\"1\n\",2\n3\n": "line 4: this row has 1 values",
		"a,b, a\n1,2,3\n":     `line 1: two columns are named "a"`,
		"a,b\n1,\"2\n3,4\n":   "line 2: extraneous or missing",
		"a,b\n1,Zo\xeb\n":     "line 2: this is not UTF-8",
		"a,b\r1,2\n":          "line 1: some lines end in a carriage return",
		"Users,\na,b\n1,2\n":  "line 1: column 2 has values but no name",
		"Users\na;b\n1;2\n":   "line 1: this names one column",
		"a,b\n1,2\na,b\n":     "line 3: this row repeats the header",
		"a;b,c\n1;2,5\n":      "line 1: both ';' and ','",
	} {
		if _, err := Read("f.csv", []byte(text)); err == nil || !strings.Contains(err.Error(), "f.csv "+want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAQuotedValueKeepsItsLineEnds(t *testing.T) {
	table, err := Read("f.csv", []byte("a,b\r\n\r\n\"1\n2\",\"3\r\n4\n\"\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if got := table.Rows[0].Cells; got[0] != "1\n2" || got[1] != "3\r\n4\n" {
		t.Errorf("got %q", got)
	}
}
