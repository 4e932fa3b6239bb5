package otlp

import (
	"errors"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// environment reads variables by the rules of OpenTelemetry's specification: an empty one is not set, and an invalid
// number or choice is ignored with a warning. Its methods use the first of the names that is set.
type environment struct {
	getenv   program.Getenv
	warnings []string
}

func (e *environment) first(names ...string) (name, text string) {
	for _, name := range names {
		text, _ := e.getenv(name)
		text = strings.TrimSpace(text)
		if text != "" {
			return name, text
		}
	}
	return "", ""
}

func (e *environment) ignore(name, reason string) {
	if warning := name + " is ignored: " + reason; !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

// oneOf returns one of the choices. The first is the default.
func (e *environment) oneOf(choices []string, names ...string) string {
	name, text := e.first(names...)
	text = strings.ToLower(text)
	if slices.Contains(choices, text) {
		return text
	}
	if name != "" {
		e.ignore(name, "it must be one of "+strings.Join(choices, ", "))
	}
	return choices[0]
}

func (e *environment) isTrue(names ...string) bool {
	return e.oneOf([]string{"false", "true"}, names...) == "true"
}

func (e *environment) milliseconds(fallback time.Duration, names ...string) time.Duration {
	name, text := e.first(names...)
	if n, err := strconv.Atoi(text); err == nil && n > 0 && n <= math.MaxInt32 {
		return time.Duration(n) * time.Millisecond
	}
	if name != "" {
		e.ignore(name, "it must be a whole number of milliseconds above 0")
	}
	return fallback
}

// resource returns the attributes that describe the agent to the collector, in addition to simload's own.
func (e *environment) resource() map[string]string {
	name, text := e.first("OTEL_RESOURCE_ATTRIBUTES")
	attributes, err := parsePairs(text)
	if err != nil {
		e.ignore(name, err.Error())
		attributes = map[string]string{}
	}
	if _, service := e.first("OTEL_SERVICE_NAME"); service != "" {
		attributes["service.name"] = service
	}
	return attributes
}

// parsePairs reads a list such as "a=1,b=x%20y".
func parsePairs(text string) (map[string]string, error) {
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, encoded, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		decoded, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !found || name == "" || err != nil {
			return nil, errors.New("it must be a list such as a=1,b=2, with percent-encoded values")
		}
		pairs[name] = decoded
	}
	return pairs, nil
}
