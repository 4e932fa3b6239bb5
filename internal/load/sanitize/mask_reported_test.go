package sanitize

import (
	"fmt"
	"slices"
	"testing"

	"github.com/simload/simload/internal/plugin/call"
)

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
