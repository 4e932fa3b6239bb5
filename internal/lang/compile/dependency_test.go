package compile_test

import (
	"testing"

	"github.com/simload/simload/internal/lang/program"
)

func TestDependencyListensOnLoopbackAndCarriesItsFiles(t *testing.T) {
	got := mustBuild(t, `
dependency "pricing" {
  listen        = ":19001"
  upstream      = "https://127.0.0.1:9001/v1"
  preserve_host = true
  tls { ca_file = "a.bin" }
}`).Dependency("pricing")
	want := program.Dependency{
		Name: "pricing", Listen: "127.0.0.1:19001", Upstream: "https://127.0.0.1:9001/v1", PreserveHost: true,
		TLS: `{"ca_file":{"name":"a.bin","content":"aGk="}}`,
	}
	if *got != want {
		t.Errorf("got %+v", *got)
	}
}
