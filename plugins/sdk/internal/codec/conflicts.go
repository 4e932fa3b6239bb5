package codec

import (
	"fmt"
	"reflect"
)

// addRivals pairs f, which is about to be the next field, with the earlier ones of its group.
func (r *Record) addRivals(f *field) {
	for i := range r.fields {
		if f.oneOf != "" && r.fields[i].oneOf == f.oneOf {
			r.rivals = append(r.rivals, [2]int{i, len(r.fields)})
		}
	}
}

// mayConflict reports whether two fields in scope exclude each other.
func (r *Record) mayConflict(scope Set) bool {
	for _, pair := range r.rivals {
		if scope&(1<<pair[0]) != 0 && scope&(1<<pair[1]) != 0 {
			return true
		}
	}
	return false
}

// Conflicts finds the pairs of fields that exclude each other and are both
// given, in v or by varying. A pair is only doubtful if both vary, since they
// may take turns at being null; beside a constant, no value would ever do.
func (r *Record) Conflicts(v reflect.Value, varying Set) (certain, doubtful []error) {
	varies := func(i int) bool { return varying&(1<<i) != 0 }
	given := func(i int) bool { return varies(i) || !v.Field(r.fields[i].index).IsZero() }
	for _, pair := range r.rivals {
		if !given(pair[0]) || !given(pair[1]) {
			continue
		}
		first, second := r.fields[pair[0]].name, r.fields[pair[1]].name
		if varies(pair[0]) && varies(pair[1]) {
			doubtful = append(doubtful, at(second, fmt.Errorf("%s and %s are both set, so a call fails unless one of them is null in it", first, second)))
		} else {
			certain = append(certain, at(second, fmt.Errorf("%s and %s are both set; keep one, or clear a default by setting it to null", first, second)))
		}
	}
	return certain, doubtful
}
