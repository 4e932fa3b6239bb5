package suggest

import (
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// longName is the length from which two wrong letters still leave a name recognisable.
const longName = 5

// Resembles reports whether a name is likely to be a mistake for another: it differs in letter case,
// in separators or by a typing error, or one of them is the other with more words. It is stricter than Hint.
func Resembles(name, other string) bool {
	words, otherWords := wordsOf(name), wordsOf(other)
	if len(words) == 0 || len(otherWords) == 0 {
		return false
	}
	if containsAll(words, otherWords) || containsAll(otherWords, words) {
		return true
	}
	a, b := strings.Join(words, ""), strings.Join(otherWords, "")
	switch levenshtein.Distance(a, b, nil) {
	case 0:
		return true
	case 1:
		return max(len(a), len(b)) > 1
	case 2:
		sameLetters := slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
		return sameLetters || max(len(a), len(b)) >= longName
	}
	return false
}

func wordsOf(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '_' || r == '-' })
}

func containsAll(words, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(words, word) })
}
