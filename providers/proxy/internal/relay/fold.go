package relay

import (
	"regexp"
	"strings"
)

// maxPathBytes bounds the length of a path, method or run id in the log.
const maxPathBytes = 256

var (
	apiVersion = regexp.MustCompile(`^[vV]\d{1,3}(\.\d+)*([a-z]+\d*)?$`)
	// suffix is a format or a custom method, as in 42.json and 42:cancel.
	suffix = regexp.MustCompile(`[.:][A-Za-z]+$`)
	email  = regexp.MustCompile(`.(@|%40).`)
	escape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	word   = regexp.MustCompile(`[0-9A-Za-z]+`)
	// idWord is a number, long hexadecimal, or a word with four digits.
	idWord = regexp.MustCompile(`^(\d+|[0-9A-Fa-f]{8,}|(\D*\d){4}.*)$`)
)

// normalizePath replaces the segments of an escaped path that look like ids with "{id}", so that a call has the same
// name whichever user or record it is about.
func normalizePath(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		end := suffix.FindString(segment)
		if email.MatchString(segment) {
			segments[i] = "{id}"
		} else if isID(strings.TrimSuffix(segment, end)) {
			segments[i] = "{id}" + end
		}
	}
	return strings.Join(segments, "/")
}

func isID(segment string) bool {
	const tokenLength = 14
	if apiVersion.MatchString(segment) {
		return false
	}
	for _, w := range word.FindAllString(escape.ReplaceAllString(segment, " "), -1) {
		if idWord.MatchString(w) || len(w) >= tokenLength && strings.ContainsAny(w, "0123456789") && !camelCase.MatchString(w) {
			return true
		}
	}
	return false
}

// camelCase matches words with at most one number among them, such as getOauth2AccessToken or listPaymentsV2.
var camelCase = regexp.MustCompile(`^([A-Z]?[a-z]{2,})*V?\d{0,3}([A-Z]?[a-z]{2,})*$`)
