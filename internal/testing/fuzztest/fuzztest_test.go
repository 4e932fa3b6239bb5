package fuzztest

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestMutantsAreRepeatableVariedAndOftenValid(t *testing.T) {
	const original = `{"name": "a rider of the night", "rides": [1200, 25.125, 300], "home": {"city": "Chicago"}}`
	corpus := [][]byte{[]byte(original)}
	all := mutants(corpus, 1000)
	if !reflect.DeepEqual(all, mutants(corpus, 1000)) || string(corpus[0]) != original {
		t.Fatal("a second pass made other mutants, or the corpus changed")
	}
	distinct, valid := map[string]bool{}, 0
	for _, mutant := range all {
		distinct[string(mutant)] = true
		if json.Valid(mutant) {
			valid++
		}
	}
	if len(distinct) < 800 || valid < 150 || valid > 850 {
		t.Errorf("of 1000 mutants, %d are distinct and %d valid", len(distinct), valid)
	}
}
