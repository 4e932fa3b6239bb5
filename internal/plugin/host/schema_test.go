package host

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/plugins/proto"
)

func stringField(name string, options ...string) []*proto.Field {
	return []*proto.Field{{Name: name, Type: "string", Options: options}}
}

func TestStreamsAndChecksInASchema(t *testing.T) {
	p, err := providerFromProto(&proto.Schema{Operations: []*proto.Operation{
		{Op: proto.Op_ACTION, Name: "listen", Streams: true, Message: stringField("text")},
		{Op: proto.Op_FIX, Name: "paid"},
		{Op: proto.Op_CHECK, Name: "paid", Args: stringField("user", "item")},
		{Op: proto.Op_CHECK, Name: "known"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	listen, paid := p.Actions["listen"], p.Checks["paid"]
	if !listen.Streams || listen.Message[0].Name != "text" || !paid.Fixes || !paid.Args[0].Item ||
		p.Checks["known"].Fixes {
		t.Errorf("got %+v", p)
	}
	for role, want := range []proto.Op{
		schema.RoleAction: proto.Op_ACTION, schema.RoleCheck: proto.Op_CHECK, schema.RoleFix: proto.Op_FIX,
	} {
		if got := blockToProto(schema.Block{Action: "paid", Role: schema.Role(role)}).GetOp(); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestReservedNamesBlameTheProvider(t *testing.T) {
	for name, o := range map[string]*proto.Operation{
		`"alias"`:      {Args: stringField("alias")},
		`"take"`:       {Op: proto.Op_ACTION, Name: "ask", Args: stringField("take")},
		`"elapsed_ms"`: {Op: proto.Op_ACTION, Name: "ask", Streams: true, Message: stringField("elapsed_ms")},
	} {
		_, err := providerFromProto(&proto.Schema{Name: "chat", Operations: []*proto.Operation{o}})
		for _, want := range []string{`provider "chat"`, name, "reserved", "Rename it"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s in it", err, want)
			}
		}
	}
}
