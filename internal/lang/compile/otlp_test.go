package compile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/compiletest"
)

func TestOTLPHeadersAreSecret(t *testing.T) {
	for headers, wantSealed := range map[string]bool{
		`{ x-team = "hunter2" }`:                   true,
		`{ x-team = try(env("TEAM"), "hunter2") }`: true,
		`local.headers`:                            true,
		`{ x-team = "Bearer ${env("TEAM")}" }`:     false,
	} {
		p := compiletest.Program(t, `locals { headers = { x-team = "hunter2" } }
simload {
  export "otlp" { headers = `+headers+` }
}`)
		values, err := p.OTLP.Evaluate(func(string) (string, bool) { return "hunter2", true })
		if err != nil || !strings.HasSuffix(values.Headers["x-team"], "hunter2") || len(values.Secrets) == 0 {
			t.Errorf("%s: got %+v, %v", headers, values, err)
		}
		if p.HoldsSecrets != wantSealed || strings.Contains(fmt.Sprint(p.OTLP.Settings), "hunter2") {
			t.Errorf("%s: sealed is %t, and a plan shows %v", headers, p.HoldsSecrets, p.OTLP.Settings)
		}
	}
}
