package datafile

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// seriesText gives a series as seconds=value, or its error.
func seriesText(t *testing.T, text, settings, from string) string {
	t.Helper()
	table, err := Read("f.csv", []byte(text), formatOf(t, settings))
	if err != nil {
		t.Fatal(err)
	}
	var s Selection
	if from != "" {
		stamp, err := ParseTimestamp(from)
		if err != nil {
			return err.Error()
		}
		s.From = &stamp
	}
	samples, err := table.Series(s)
	if err != nil {
		return err.Error()
	}
	if table.Ambiguity != nil {
		return table.Ambiguity.Reason
	}
	out := ""
	for _, sample := range samples {
		out += fmt.Sprintf("[%v=%v]", sample.At.Sub(samples[0].At).Seconds(), sample.Value)
	}
	return out
}

// writtenTimes are all 18:30 on 31 October 2014, in UTC if they have a zone.
var writtenTimes = []string{
	"2014-10-31 18:30", "2014-10-31 18:30:00", "2014/10/31 18:30:00", "2014.10.31 18:30", "2014-10-31T18:30:00.000",
	"2014-10-31 6:30 pm",
	"2014-10-31T14:30:00-04:00", "2014-10-31 19:30 +0100", "2014-10-31 20:30:00+02", "2014-10-31t18:30z",
	"2014-10-31 18:30:00 +0000 UTC",
	"31/Oct/2014:18:30:00 +0000", "[31/Oct/2014:14:30:00 -0400]", "[31/Oct/2014:18:30", "[2014-10-31T20:30:00+02:00]",
	"1414780200.000",
	"20141031T183000Z", "20141031183000", "201410311830",
	"1414780200", "1414780200.0", "1414780200000", "1414780200000000", "1414780200000000000",
	"41943.7708333333", "41943,770833", "41943.77083",
	"10/31/2014 6:30 PM", "10/31/2014, 6:30:00\u202fPM", "10/31/14 18:30", "31/10/2014 18:30", "31-10-2014 18:30",
	"31.10.2014 18:30", "31.10.14 18:30", "31. 10. 2014 18:30",
	"31 Oct 2014 18:30", "31-Oct-14 18:30", "October 31, 2014 at 6:30 p.m.", "Oct 31, 2014 @ 18:30:00.000",
	"Fri, 31 Oct 2014 18:30:00 GMT", "Fri Oct 31 2014 19:30:00 GMT+0100 (Central European Standard Time)",
}

func TestTimesAsTheyAreWritten(t *testing.T) {
	want := time.Date(2014, 10, 31, 18, 30, 0, 0, time.UTC)
	for _, text := range writtenTimes {
		if got, err := ParseTimestamp(text); err != nil || !got.at.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"12/31/2014 12:05 AM": "2014-12-31T00:05:00Z", "12/31/2014 12:05 PM": "2014-12-31T12:05:00Z",
		"04.03.2026": "2026-03-04T00:00:00Z",
		"4/4/2026":   "2026-04-04T00:00:00Z", "1414780200,25": "2014-10-31T18:30:00.25Z",
		"1414780200250": "2014-10-31T18:30:00.25Z", "20141031": "2014-10-31T00:00:00Z",
	} {
		if got, err := ParseTimestamp(text); err != nil || got.at.Format(time.RFC3339Nano) != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestSeriesAsTheyAreSaved(t *testing.T) {
	const want = "[0=1200][86400=2.5]"
	for _, text := range []string{
		"t,v\n2014-01-02,2.5\n2014-01-01, 1200\n",
		"v,t\n1200,2014-01-01\n2.5,2014-01-02\n",
		"hits,at\n1200,[01/Jan/2014:00:00:00 -0400]\n2.5,[02/Jan/2014:05:00:00 +0100]\n",
		"t,v\n01/Jan/2014:07,1200\n02/Jan/2014:07,2.5\n",
		"t;v\n01.01.2014;1.200\n02.01.2014;2,5\n",
		"t;v\n2014-01-01;1 200,00\n2014-01-02;2,50\n",
		"t;v\n2014-01-01;1\u202f200\n2014-01-02;25e-1\n",
		"t;v\n2014-01-01;1'200\n2014-01-02;2.5\n",
		"t,v\n1/12/2014,\"1,200\"\n1/13/2014,2.5\n",
		"t,v\n12/1/2014,1.2E+03\n13/1/2014,2.500\n",
		"Visits\n\nt\tv\n41640\t1200\n41641\t2,5\n",
		"t,v\n2014-01-01,1200\n2014-01-01 06:00,\n2014-01-01 07:00,null\n2014-01-01 08:00,undefined\n" +
			"2014-01-01 09:00,NaN\nnull,#N/A\n2014-01-02,2.5\n2014-01-03,\n",
		"t,v\n2014-01-01,1200\n2014-01-02,2.5\n2014-01-01,1200\n2014-01-02,null\n",
	} {
		if got := seriesText(t, text, "", ""); got != want {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestASettingSettlesAnAmbiguousSeries(t *testing.T) {
	const (
		dates  = "t,v\n3/4/2026 1:05 PM,1\n3/5/2026 1:05 PM,2\n"
		autumn = "t,v\n2014-11-02 00:30,1\n2014-11-02 01:00,2\n2014-11-02 01:30,3\n2014-11-02 01:00,4\n" +
			"2014-11-02 01:30,5\n2014-11-02 02:00,6\n"
		zone = "timezone=America/Chicago"
	)
	for _, tc := range []struct{ text, ambiguous, settings, want string }{
		{dates, `line 2: "3/4/2026 1:05 PM" could be 3 April 2026 or 4 March 2026, and no other row tells; set date_order`,
			"date_order=mdy", "[0=1][86400=2]"},
		{dates, "set date_order", "date_order=dmy", "[0=1][2.592e+06=2]"},
		{"t,v\n14-10-30,1\n14-10-31,2\n", "set date_order", "date_order=ymd", "[0=1][86400=2]"},
		{"t,v\n2014-01-01,900\n2014-01-02,\"1,234\"\n", `line 3: "1,234" could be 1234 or 1.234; set decimal`, "decimal=.",
			"[0=900][86400=1234]"},
		{"t;v\n2014-01-01;900\n2014-01-02;1,234\n", "set decimal", "decimal=,", "[0=900][86400=1.234]"},
		{"t;v\n2014-01-01;900\n2014-01-02;1.200\n", "set decimal", "decimal=,", "[0=900][86400=1200]"},
		{"t\tv\n2014-01-01\t900\n2014-01-02\t1.200\n", "set decimal", "decimal=.", "[0=900][86400=1.2]"},
		{autumn, "line 5: this row has the same time as line 3, and another value; keep one, or, if the clocks went back, " +
			"set timezone", zone, "[0=1][1800=2][3600=3][5400=4][7200=5][9000=6]"},
		{"t,v\n2014-11-02 02:00,4\n2014-11-02 01:00,3\n2014-11-02 01:00,2\n2014-11-02 00:00,1\n", "set timezone", zone,
			"[0=1][3600=2][7200=3][10800=4]"},
		{"t,v\n2014-11-02 01:00,1\n2014-11-02 01:00,2\n2014-11-02 01:30,3\n2014-11-02 01:30,4\n", "set timezone", zone,
			"line 5: this row has the same time as line 4"},
		{"t,v\n2014-11-02 00:00,1\n2014-11-02 03:00,2\n2014-11-02 01:30,3\n", "[0=1][5400=3][10800=2]", zone,
			"line 4: the clocks of America/Chicago show 2014-11-02 01:30:00 twice"},
		{"t,v\n2014-03-09 01:30,1\n2014-03-09 03:00,2\n", "[0=1][5400=2]", zone, "[0=1][1800=2]"},
		{"t,v\n2014-03-09 01:30,1\n2014-03-09 02:30,2\n", "[0=1][3600=2]", zone,
			"line 3: the clocks of America/Chicago skip 2014-03-09 02:30:00"},
	} {
		if got := seriesText(t, tc.text, "", ""); !strings.Contains(got, tc.ambiguous) {
			t.Errorf("%q: got %s, want %s", tc.text, got, tc.ambiguous)
		}
		if got := seriesText(t, tc.text, tc.settings, ""); !strings.Contains(got, tc.want) {
			t.Errorf("%q with %s: got %s, want %s", tc.text, tc.settings, got, tc.want)
		}
	}
}

func TestAWindowIsOnTheClockOfTheZoneThatIsSet(t *testing.T) {
	const text = "t,v\n1414778400,1\n1414800000,2\n1414803600,3\n" // 13:00, 19:00 and 20:00 in Chicago
	if got := seriesText(t, text, "timezone=America/Chicago", "2014-10-31 18:00"); got != "[0=2][3600=3]" {
		t.Error(got)
	}
}

func TestSeriesWindowsAndFaults(t *testing.T) {
	const first = "t,v\n2014-01-01 00:00,1\n"
	for _, tc := range []struct{ text, from, want string }{
		{"t,v\n2014-01-01 00:00+02,-1\n2014-01-01 01:00+02,2\n2014-01-01 02:00+02,3\n", "2014-01-01 01:00", "[0=2][3600=3]"},
		{"t,v\n2014-11-02T01:45:00-04:00,1\n2014-11-02 01:15 -0500,2\n", "", "[0=1][1800=2]"},
		{"t,v\n2014-01-01 00:00+02,1\n2014-01-01 01:00+01,2\n", "2014-01-01", "line 3: the offset from UTC changes"},
		{first, "2015-01-01", "no rows in the window"},
		{first, "03/04/2026", "write it with the year first"},
		{first, "", "line 2: this is the only row"},
		{first + "2014-01-02,null\n", "2014-01-02", `line 1: column "v" has only gaps`},
		{first + ",2\n", "", "line 3: this row has a value but no time"},
		{first + "2014-01-02,-1\n", "", "line 3: the value must be"},
		{first + "2014-01-02,1e999\n", "", "line 3: the value must be"},
		{first + "2014-01-02,12 req/s\n", "", `line 3: "12 req/s", in column "v", is not a number`},
		{first + "2014-01-02,0x10\n", "", "is not a number"},
		{first + "2014-01-02,\"1,2,3\"\n", "", "is not a number"},
		{first + "2014-01-02,1.5\n2014-01-03,\"1,5\"\n", "", `line 4: "1,5" is not a number with the decimal mark '.'`},
		{first + "13/01/2014,1\n01/14/2014,1\n", "",
			`line 4: there is no such date or time as "01/14/2014" in the order "dmy"`},
		{"query,time,value\nhits,2014-01-01,1\n", "", "If another column has the times, set time to its name"},
		{"Datum;Uhrzeit;Anfragen\n04.03.2026;10:00;1\n", "", "If another column has the values, set value to its name"},
		{"Traffic,March\nt,v\n2014-01-01,1\n", "", "If the names of the columns are below line 1, set header_line"},
		{"t,v,env\n2014-01-01,1,dev\n2014-01-01,2,prod\n", "", "A file holds one series"},
		{first + "Total,1\n", "", `line 3: in the time column, "t": "Total" is not a time`},
		{first + "10/31 18:10:00,1\n", "", "is not a time"},
		{first + "Oct 31 18:10:00,1\n", "", "is not a time"},
		{first + "18:00,1\n", "", "is not a time"},
		{first + "2014-01-02 00:00 EST,1\n", "", "is not a time"},
		{first + "3600,1\n", "", "3600 is not a time"},
		{first + "1.41478E+12,1\n", "", "has lost digits"},
		{first + "2014-02-30,1\n", "", "there is no such date"},
		{first + "0001-01-01 00:00:00,1\n", "", "there is no such date"},
		{first + "2014010203,1\n", "", "could be Unix time or"},
		{first + "2014-01-02 00:00Z,1\n", "", "line 3: only one of"},
		{first + "2014-01-01,2\n", "", "line 3: this row has the same time as line 2"},
		{"2014-01-01,1\n2014-01-02,2\n2014-01-03,2\n", "", `line 1: "2014-01-01" is a time`},
	} {
		if got := seriesText(t, tc.text, "", tc.from); !strings.Contains(got, tc.want) {
			t.Errorf("%q: got %s, want %s", tc.text, got, tc.want)
		}
	}
}

func TestTheTimesAreFoundInEitherColumn(t *testing.T) {
	for _, tc := range [][3]string{
		{"hits,time\n40000,1414780200\n41000,1414780260\n", "", "[0=40000][60=41000]"},
		{"time,hits\n1414780200,40000\n1414780260,41000\n", "", "[0=40000][60=41000]"},
		{"a,b\n40000,2014-01-01 00:00\n41000,2014-01-01 00:01\n", "", "[0=40000][60=41000]"},
		{"a,b\n40000,1414780200\n41000,1414780260\n", "", "columns 1 and 2 could both hold the times; set time"},
		{"a,b\n1414780200,40000\n1414780260,41000\n", "", "[0=40000][60=41000]"},
		{"a,b\n40000,1414780200\n42000,1414780260\n41000,1414780320\n", "", "[0=40000][60=42000][120=41000]"},
		{"a,b\n1500000000,2014-01-01 00:00\n1600000000,2014-01-01 00:01\n", "", "[0=1.5e+09][60=1.6e+09]"},
		{"hits,time\n7,soon\n8,2014-01-01\n9,2014-01-02\n", "", `line 2: in the time column, "time": "soon" is not a time`},
		{"7,2014-01-01\n8,2014-01-02\n", "", `columns = ["value", "time"]`},
		{"7,1414780200.250\n8,1414780201.750\n", "columns=value,time", "[0=7][1.5=8]"},
		{"     42 [01/Jul/1995:00:00\n    161 [01/Jul/1995:00:01\n", "columns=value,time separator=space", "[0=42][60=161]"},
		{"t,v\n2014-01-01,1\n2014-01-02,2\nTotal,3\n", "footer_rows=1", "[0=1][86400=2]"},
	} {
		if got := seriesText(t, tc[0], tc[1], ""); !strings.Contains(got, tc[2]) {
			t.Errorf("%q: got %s, want %s", tc[0], got, tc[2])
		}
	}
}

func TestNamingOneColumnOfASeriesFindsTheOther(t *testing.T) {
	for text, s := range map[string]Selection{
		"n,at\n7,2014-01-01\n8,2014-01-02\n":                {Time: "at"},
		"id,n,at\n40001,7,2014-01-01\n40009,8,2014-01-02\n": {Value: "n"},
		"env,n,at\na,7,2014-01-01\na,8,2014-01-02\n":        {Value: "n"},
	} {
		table, err := Read("f.csv", []byte(text), Format{})
		if err != nil {
			t.Fatal(err)
		}
		if samples, err := table.Series(s); err != nil || samples[1].Value != 8 || samples[1].At.Day() != 2 {
			t.Errorf("%q: got %v, %v", text, samples, err)
		}
	}
}
