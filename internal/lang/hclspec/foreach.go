package hclspec

import (
	"errors"
	"fmt"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
)

// EachValue returns the value of `each` for one element of a for_each.
func EachValue(key, element cty.Value) cty.Value {
	return cty.ObjectVal(map[string]cty.Value{"key": key, "value": element})
}

// ForEachElements returns the entries of the map that a block's for_each gives. Each string of a set is both key and
// value. known is false after an error, or if the keys are unknown.
func ForEachElements(v cty.Value) (elements map[string]cty.Value, known bool, err error) {
	switch t := v.Type(); {
	case v.IsMarked():
		return nil, false, errors.New("for_each cannot have sensitive keys, since they become names, which are shown. " +
			"Put the secret in a map's values instead")
	case !v.IsKnown(), t.IsSetType() && !v.IsWhollyKnown():
		return nil, false, nil
	case v.IsNull():
		return nil, false, errors.New("for_each takes a map or a set of strings, not null. For no instances, write {}")
	case t.IsListType(), t.IsTupleType():
		return nil, false, errors.New("for_each takes a map or a set of strings, not a list. Wrap it in toset(...)")
	case !v.CanIterateElements():
		return nil, false, fmt.Errorf("for_each takes a map or a set of strings, not a %s", t.FriendlyName())
	case v.LengthInt() > limit.Instances:
		return nil, false, fmt.Errorf("for_each may have at most %d elements", limit.Instances)
	}
	elements = map[string]cty.Value{}
	for key, element := range v.Elements() {
		if key.IsNull() || key.Type() != cty.String {
			return nil, false, errors.New("for_each takes only strings in a set, since they become names. " +
				"Convert its elements with tostring, or use a map")
		}
		elements[key.AsString()] = element
	}
	return elements, true, nil
}
