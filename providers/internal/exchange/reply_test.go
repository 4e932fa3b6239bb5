package exchange

import (
	"strings"
	"testing"

	"github.com/simload/simload/plugins/sdk"
)

func TestACredentialIsMaskedWhereTheReplyIsCut(t *testing.T) {
	filler := strings.Repeat(".", sdk.MaxReplyBytes-5)
	for reply, want := range map[string]string{
		"a dTpwYXNz b": "a (sensitive) b", filler + "dTpwY": filler + "(sensitive)", "ends in dTpw": "ends in dTpw",
	} {
		if got := Mask(reply, "dTpwYXNz"); got != want {
			t.Errorf("%q became %q", reply, got)
		}
	}
}
