package redact

import "strings"

// shortestCookie leaves out such values as "en", which a text has by chance.
const shortestCookie = 8

// Cookies masks the values in a trace's Cookie and Set-Cookie lines, and returns those that are to be masked elsewhere too.
// It keeps names and attributes, which show why a cookie was or was not sent.
func Cookies(trace string) (masked string, values []string) {
	lines := strings.Split(trace, "\n")
	for i, line := range lines {
		start, header, _ := strings.Cut(line, ": ")
		name := strings.ToLower(strings.TrimLeft(start, "<> "))
		if name != "cookie" && name != "set-cookie" {
			continue
		}
		parts := strings.Split(header, ";")
		pairs := parts
		if name == "set-cookie" {
			pairs = parts[:1]
		}
		for j, pair := range pairs {
			kept, value := splitCookie(pair)
			pairs[j] = kept + Masked
			if len(value) >= shortestCookie {
				values = append(values, value)
			}
		}
		lines[i] = start + ": " + strings.Join(parts, ";")
	}
	return strings.Join(lines, "\n"), values
}

func splitCookie(pair string) (kept, value string) {
	// With nothing but "=" after it, the name may be a bare token in base64.
	if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
		return name + "=", strings.Trim(value, `"`)
	}
	return "", strings.TrimSpace(pair)
}
