// Package compiletest compiles source text for tests, with no provider process.
package compiletest

import (
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// Program compiles source, as main.sim.hcl, against Schemas. An error fails the test.
func Program(t testing.TB, source string) *program.Program {
	t.Helper()
	cfg, diags := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(source)}}, hclspec.Options{})
	prog, compileDiags := compile.Compile(cfg, Schemas())
	diags = append(diags, compileDiags...)
	if diags.HasErrors() {
		for _, err := range diags.Errs() {
			t.Error(err)
		}
		t.FailNow()
	}
	return prog
}

// Schemas returns part of the http provider's schema, and a made-up provider, bank, whose pool check can fix an item.
func Schemas() map[string]*schema.Provider {
	text, anything := schema.Type{Kind: schema.String}, schema.Type{Kind: schema.JSON}
	textMap := schema.Type{Kind: schema.Map, Elem: &text}
	return map[string]*schema.Provider{"http": {
		Name: "http",
		Settings: schema.Operation{Args: []schema.Field{
			{Name: "base_url", Type: text, Target: true},
			{Name: "headers", Type: textMap},
		}},
		Actions: map[string]schema.Operation{"request": {
			Name: "request",
			Args: []schema.Field{
				{Name: "method", Type: text, Default: `"GET"`},
				{Name: "path", Type: text, Segments: true},
				{Name: "query", Type: textMap},
				{Name: "headers", Type: textMap},
				{Name: "bearer", Type: text, Sensitive: true},
				{Name: "json", Type: anything},
			},
			Result: []schema.Field{
				{Name: "status", Type: schema.Type{Kind: schema.Int}},
				{Name: "headers", Type: textMap},
				{Name: "body", Type: text},
				{Name: "json", Type: anything},
			},
			Streams: true, Counters: []string{"bytes_sent", "bytes_received"},
			Message: []schema.Field{{Name: "event", Type: text}, {Name: "data", Type: text}, {Name: "json", Type: anything}},
		}},
	}, "bank": {
		Name: "bank",
		Checks: map[string]schema.Operation{"has_credit": {
			Name: "has_credit",
			Args: []schema.Field{
				{Name: "user", Type: text, Required: true, Item: true},
				{Name: "at_least", Type: schema.Type{Kind: schema.Int}, Default: "100"},
			},
			Fixes: true,
		}},
	}}
}
