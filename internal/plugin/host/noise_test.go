//go:build unix

package host

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/call"
)

// earlyFiles are the standard outputs as a logger would hold them if it was created before the provider was served.
var earlyFiles = []*os.File{os.Stdout, os.Stderr}

func makeNoise() {
	for _, f := range append(earlyFiles, os.Stdout, os.Stderr) {
		fmt.Fprintf(f, "1|1|tcp|nowhere|grpc\n{\"@message\":1}\n\xff\x00%s", strings.Repeat("x", 300<<10))
	}
}

func TestWhatAHandlerPrintsDoesNoHarm(t *testing.T) {
	p, replies := run(t)
	const noisy = 9
	_, err := p.Prepare(t.Context(), noisy, schema.Template{
		Block: schema.Block{Action: "act", Constants: []byte(`{"do":"print"}`)},
	})
	must(t, err)
	for id := range uint64(3) {
		send(p, id, noisy)
		select {
		case r := <-replies:
			if r.Status != call.StatusOK {
				t.Fatalf("got %+v", r)
			}
		case <-p.Done():
			t.Fatal(p.Err())
		}
	}
}
