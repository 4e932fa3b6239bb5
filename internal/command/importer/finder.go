package importer

import (
	"iter"
	"slices"
)

// minToken is the length from which equal text is taken to be the same value.
const minToken = 8

// finder looks for many strings at once. Its cost grows with the text, and with how
// many lengths the strings of one beginning have, but not with how many strings there are.
type finder struct {
	keys map[string]string
	// lengths are in rising order, by the first minToken bytes.
	lengths map[string][]int
}

type match struct {
	from, to int
	key      string
}

// add ignores a string that is too short to tell from chance.
func (f *finder) add(s, key string) {
	if len(s) < minToken {
		return
	}
	if f.keys == nil {
		f.keys, f.lengths = map[string]string{}, map[string][]int{}
	}
	f.keys[s] = key
	if i, known := slices.BinarySearch(f.lengths[s[:minToken]], len(s)); !known {
		f.lengths[s[:minToken]] = slices.Insert(f.lengths[s[:minToken]], i, len(s))
	}
}

// all yields the longest match at each place, with no overlaps.
func (f *finder) all(s string) iter.Seq[match] {
	return func(yield func(match) bool) {
		for from := 0; from+minToken <= len(s) && len(f.keys) > 0; from++ {
			if m, ok := f.at(s, from); ok {
				if from = m.to - 1; !yield(m) {
					return
				}
			}
		}
	}
}

func (f *finder) at(s string, from int) (match, bool) {
	if splitsWord(s, from) {
		return match{}, false
	}
	for _, length := range slices.Backward(f.lengths[s[from:from+minToken]]) {
		if to := from + length; to <= len(s) && !splitsWord(s, to) {
			if key, ok := f.keys[s[from:to]]; ok {
				return match{from, to, key}, true
			}
		}
	}
	return match{}, false
}

// splitsWord takes an escape such as %3D for the punctuation that it is.
func splitsWord(s string, i int) bool {
	return i > 0 && i < len(s) && !notInWord(rune(s[i-1])) && !notInWord(rune(s[i])) && (i < 3 || s[i-3] != '%')
}
