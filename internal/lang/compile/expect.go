package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
)

// statusField is the field of a result that holds the status, unless a kind of error is named after another.
const statusField = "status"

// expectFields says which fields an action's result has, and which of them its expect reads.
type expectFields struct {
	all, read []string
}

func expectFieldsOf(expect hcl.Expression, result []schema.Field) expectFields {
	var fields expectFields
	for _, field := range result {
		fields.all = append(fields.all, field.Name)
	}
	for _, t := range expect.Variables() {
		name, named := syntax.NameAt(t, 1)
		if named && t.RootName() == "result" {
			fields.read = append(fields.read, name)
		}
	}
	return fields
}

// ExpectDecides reports whether expect may accept an answer that the provider
// rejected with a kind of error. It may if it reads the status behind that kind.
//
// The status is in the fields that are named after the kind's first word, as
// sqlstate is for sqlstate_23505 and close_code for close_1011, and otherwise in
// status. Where the result has no such field, a constant expect decides.
func (a *Action) ExpectDecides(kind string) bool {
	if a.Expect == nil {
		return false
	}
	holdsStatus := func(field string) bool { return firstWord(field) == firstWord(kind) }
	if !slices.ContainsFunc(a.expectFields.all, holdsStatus) {
		holdsStatus = func(field string) bool { return field == statusField }
	}
	if !slices.ContainsFunc(a.expectFields.all, holdsStatus) {
		return isConstant(a.Expect)
	}
	return slices.ContainsFunc(a.expectFields.read, holdsStatus)
}

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, "_")
	return word
}

func isConstant(x *expr.Expr) bool {
	_, constant := x.Constant()
	return constant
}
