// Package junit writes results as the JUnit XML that CI systems show.
package junit

import (
	"encoding/xml"
	"io"
	"strconv"
	"time"
)

// Suite is a group of cases.
type Suite struct {
	Name string
	// Started is left out if it is zero.
	Started    time.Time
	Duration   time.Duration
	Properties []Property
	Cases      []Case
	Output     string
}

// Property is a name and value attached to a suite.
type Property struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

// Case is one test. It passed unless one of Failure, Error and Skipped is set.
type Case struct {
	Name     string
	Duration time.Duration
	// Failure means that the test ran and failed. Error means that it reached no verdict.
	Failure, Error, Skipped *Cause
}

// Cause is why a case did not pass.
type Cause struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

type totals struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

func (t *totals) add(c Case) {
	t.Tests++
	if c.Failure != nil {
		t.Failures++
	}
	if c.Error != nil {
		t.Errors++
	}
}

type testsuites struct {
	totals
	Suites []testsuite `xml:"testsuite"`
}

type testsuite struct {
	Name string `xml:"name,attr"`
	totals
	Skipped    int        `xml:"skipped,attr"`
	Timestamp  string     `xml:"timestamp,attr,omitempty"`
	Properties []Property `xml:"properties>property"`
	Cases      []testcase `xml:"testcase"`
	Output     string     `xml:"system-out,omitempty"`
}

type testcase struct {
	Name    string `xml:"name,attr"`
	Class   string `xml:"classname,attr"`
	Time    string `xml:"time,attr"`
	Failure *Cause `xml:"failure"`
	Error   *Cause `xml:"error"`
	Skipped *Cause `xml:"skipped"`
}

// Write writes the suites as one document. A character that XML cannot hold becomes U+FFFD.
func Write(w io.Writer, suites ...Suite) error {
	var document testsuites
	var took time.Duration
	for _, s := range suites {
		document.Suites = append(document.Suites, s.element())
		took += s.Duration
		for _, c := range s.Cases {
			document.add(c)
		}
	}
	document.Time = seconds(took)
	text, err := xml.MarshalIndent(document, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}

func (s Suite) element() testsuite {
	e := testsuite{Name: s.Name, totals: totals{Time: seconds(s.Duration)}, Properties: s.Properties, Output: s.Output}
	if !s.Started.IsZero() {
		e.Timestamp = s.Started.UTC().Format("2006-01-02T15:04:05") // Ant's schema allows no zone
	}
	for _, c := range s.Cases {
		e.Cases = append(e.Cases, testcase{c.Name, s.Name, seconds(c.Duration), c.Failure, c.Error, c.Skipped})
		e.add(c)
		if c.Skipped != nil {
			e.Skipped++
		}
	}
	return e
}

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }
