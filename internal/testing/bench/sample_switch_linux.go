package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// sourceEdit replaces a text that a file has exactly once.
type sourceEdit struct{ file, old, new string }

// samplesVariable turns samples off in the edited build, if it is "off". The product has no such switch. Both sides of
// the ratio run that build, since the layout of their code alone can make two builds differ.
const samplesVariable = "BENCH_SAMPLES"

// sampleEdits make the samples of the engine and the providers depend on the variable that switchSource declares.
var sampleEdits = []sourceEdit{
	{"internal/load/engine/attempts.go", "|| a.selector.Wants(", "|| sampling && a.selector.Wants("},
	{"providers/http/internal/client/attempt.go", "e := &s.stats", "if !sampling { return }; e := &s.stats"},
	{"providers/http/internal/client/request.go", "ExcerptOfSuccess: ", "ExcerptOfSuccess: sampling && "},
	{"providers/grpc/internal/client/attempt.go", "a := &x.attempt", "if !sampling { return }; a := &x.attempt"},
	{"providers/grpc/internal/client/watch.go", "case *stats.InHeader:", "case *stats.InHeader: if !sampling { return }"},
	{"plugins/sdk/attempt.go", "c.Describe(", "if !sampling { return }; c.Describe("},
}

// switchSource is a further file for an edited package, whose name replaces the %s.
const switchSource = `package %s; import "os"; var sampling = os.Getenv("` + samplesVariable + `") != "off"`

// editedSources returns the text of each file that sampleEdits change, by its path. root is the module's.
func editedSources(root string) (map[string]string, error) {
	sources := map[string]string{}
	for _, e := range sampleEdits {
		path := filepath.Join(root, e.file)
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			sources[path] = string(text)
		}
		if n := strings.Count(sources[path], e.old); n != 1 {
			return nil, fmt.Errorf("%s has %q %d times; correct sampleEdits", e.file, e.old, n)
		}
		sources[path] = strings.Replace(sources[path], e.old, e.new, 1)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, "sampling_switch.go")] = fmt.Sprintf(switchSource, filepath.Base(folder))
	}
	return sources, nil
}

// buildWithSampleSwitch builds the module in the current folder as `make build` does, but with sampleEdits.
func (b *bench) buildWithSampleSwitch() (program string, _ error) {
	sources, err := editedSources(".")
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for path, text := range sources {
		replace[path] = filepath.Join(b.dir, fmt.Sprint("edited", len(replace)))
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	overlay, program := filepath.Join(b.dir, "overlay.json"), filepath.Join(b.dir, "simload-with-switch")
	text, _ := json.Marshal(map[string]map[string]string{"Replace": replace}) // it holds only strings
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return "", err
	}
	_, err = output(b.ctx, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-overlay", overlay, "-o", program,
		"./cmd/simload")
	return program, err
}
