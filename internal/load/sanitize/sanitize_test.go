package sanitize

import (
	"fmt"
	"slices"
	"testing"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/call"
)

func TestAnExcerptHasOnlyWhatWasRead(t *testing.T) {
	const reply = `{"id":"r-1","n":2,"tags":["a","b"],"user":{"name":"Ann","age":7},"page":"<p>Hi</p>"}`
	for want, paths := range map[string][]program.Path{
		`"(an object)"`:                                 nil,
		`{"id":"r-1"}`:                                  {{"id"}},
		`{"tags":["(text of 1 byte)","b"]}`:             {{"tags", "1"}},
		`{"n":2,"page":"(text of 9 bytes)"}`:            {{"n"}, {"page"}},
		`{"user":{"name":"Ann"}}`:                       {{"user", "name"}},
		`{"user":{"name":"(text of 3 bytes)","age":7}}`: {{"user"}},
	} {
		if got := Excerpt(value.Parse(reply), paths, isID); got != want {
			t.Errorf("%v: got %s, want %s", paths, got, want)
		}
	}
}

func TestReportedSecretsAreBoundedAndKeepTheLoginsCookie(t *testing.T) {
	var reported ReportedSecrets
	reported.Add([]call.Secret{{Name: "sid", Value: "first"}})
	for n := range 1000 {
		reported.Add([]call.Secret{
			{Name: "csrf", Value: fmt.Sprint("csrf", n)},
			{Name: "csrf", Value: fmt.Sprint("csrf", n)},
			{Name: fmt.Sprint("nonce", n), Value: fmt.Sprint("nonce", n)},
		})
	}
	if len(reported) != maxReportedNames {
		t.Errorf("%d names are kept, want %d", len(reported), maxReportedNames)
	}
	secrets := reported.AppendTo(nil)
	for _, want := range []string{"first", "csrf999", "csrf998", "nonce999"} {
		if !slices.Contains(secrets, want) {
			t.Errorf("%q is no longer masked", want)
		}
	}
}

func TestAQueryLeavesTheURLEvenIfASecretHoldsItsStart(t *testing.T) {
	masker := redact.NewMasker([]string{"/signed/file?sig=abcdef", "s3cret"})
	for address, want := range map[string][2]string{
		"http://host/signed/file?sig=abcdef&email=ann": {"http://host(sensitive)", "(sensitive)"},
		"http://host/a/s3cret?email=ann&key=s3cret#f":  {"http://host/a/(sensitive)", "email=ann&key=(sensitive)"},
		"http://host/a#email=ann?b":                    {"http://host/a", ""},
		"http://host/a":                                {"http://host/a", ""},
	} {
		x, query := Exchange(call.Exchange{URL: address}, masker)
		if got := [2]string{x.URL, query}; got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
