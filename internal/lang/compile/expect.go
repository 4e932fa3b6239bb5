package compile

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/program"
)

func expectFieldsOf(expect hcl.Expression, result []schema.Field) program.ExpectFields {
	var fields program.ExpectFields
	for _, field := range result {
		fields.All = append(fields.All, field.Name)
	}
	for _, t := range expect.Variables() {
		name, named := syntax.NameAt(t, 1)
		if named && t.RootName() == "result" {
			fields.Read = append(fields.Read, name)
		}
	}
	return fields
}
