// Package suggest finds the name that a user probably meant to write.
package suggest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// maxListed keeps a list of choices to about one line.
const maxListed = 12

// Hint returns a sentence, with a leading space, to append to a message about an unknown name. It suggests the closest
// known name, or else lists them all if they are few. Otherwise it is empty.
func Hint(name string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	if guess := DidYouMean(name, known); guess != "" {
		return guess
	}
	if len(known) == 0 || len(known) > maxListed {
		return ""
	}
	return " The choices are: " + strings.Join(known, ", ") + "."
}

// maxKeys bounds the search. Otherwise thousands of errors could each search thousands of names.
const maxKeys = 500

// HintFromKeys is Hint for the keys of a map whose size depends on the configuration.
func HintFromKeys[V any](name string, known map[string]V) string {
	if len(known) > maxKeys {
		return ""
	}
	return Hint(name, slices.Collect(maps.Keys(known)))
}

// DidYouMean is Hint without the list of choices.
func DidYouMean(name string, known []string) string {
	if best := closest(name, known); best != "" {
		return fmt.Sprintf(" Did you mean %q?", best)
	}
	return ""
}

func closest(name string, known []string) string {
	best, limit := "", min(3, len(name)/2+1)
	for _, k := range known {
		if max(len(k)-len(name), len(name)-len(k)) > limit {
			continue
		}
		if d := levenshtein.Distance(strings.ToLower(name), strings.ToLower(k), nil); d <= limit {
			best, limit = k, d-1
		}
	}
	return best
}

// minLengthForTwoTypos is the length from which a name with two wrong letters is still recognisable.
const minLengthForTwoTypos = 5

// Resembles reports whether name is likely a mistake for other: they differ in letter case, in separators or by a
// typing error, or one is the other with more words. It is stricter than Hint.
func Resembles(name, other string) bool {
	words, otherWords := splitWords(name), splitWords(other)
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
		return sameLetters || max(len(a), len(b)) >= minLengthForTwoTypos
	}
	return false
}

func splitWords(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '_' || r == '-' })
}

func containsAll(words, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(words, word) })
}
