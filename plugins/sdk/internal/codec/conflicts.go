package codec

import (
	"fmt"
	"reflect"
)

// addExclusions pairs f, which is about to be appended, with each earlier field that has the same one_of tag.
func (r *Record) addExclusions(f *field) {
	for i := range r.fields {
		if f.oneOf != "" && r.fields[i].oneOf == f.oneOf {
			r.exclusions = append(r.exclusions, [2]int{i, len(r.fields)})
		}
	}
}

// mayConflict reports whether two fields in scope exclude each other.
func (r *Record) mayConflict(scope FieldSet) bool {
	for _, pair := range r.exclusions {
		if scope&(1<<pair[0]) != 0 && scope&(1<<pair[1]) != 0 {
			return true
		}
	}
	return false
}

// Conflicts returns an error for each pair of mutually exclusive fields that are both given, either in v or because
// they vary. If both vary, the conflict is only possible, since one of them may be null in each call. If one is a
// constant, it is certain.
func (r *Record) Conflicts(v reflect.Value, varying FieldSet) (certain, possible []error) {
	varies := func(i int) bool { return varying&(1<<i) != 0 }
	given := func(i int) bool { return varies(i) || !v.Field(r.fields[i].index).IsZero() }
	for _, pair := range r.exclusions {
		if !given(pair[0]) || !given(pair[1]) {
			continue
		}
		first, second := r.fields[pair[0]].name, r.fields[pair[1]].name
		if varies(pair[0]) && varies(pair[1]) {
			possible = append(possible, errorAt(second, fmt.Errorf("%s and %s are both set, so a call fails unless one of them is null in it", first, second)))
		} else {
			certain = append(certain, errorAt(second, fmt.Errorf("%s and %s are both set; keep one, or clear a default by setting it to null", first, second)))
		}
	}
	return certain, possible
}
