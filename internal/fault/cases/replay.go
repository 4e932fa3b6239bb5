package cases

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
)

// mostListed bounds the calls that an error names.
const mostListed = 20

// replay runs one case. If it names a call that neither pass made, it is no case of this service.
func (s *stage) replay(c Case) error {
	s.found.Cases, s.known = s.found.Cases[:0], 0
	if err := s.runRound([]Case{c}); err != nil {
		return err
	}
	seen := slices.Concat(s.faultFree, s.latest)
	for _, f := range c {
		if !seen.has(f.CallSite) {
			s.found.Cases = s.found.Cases[:0]
			return noSuchCall(f.CallSite, seen)
		}
	}
	return nil
}

func noSuchCall(site CallSite, seen CallLog) error {
	if len(seen) == 0 {
		return fmt.Errorf("-case: the service made no call %s, nor any other: point it at the dependencies' listen addresses", site)
	}
	var names []string
	for _, call := range seen {
		names = append(names, siteOf(call).String())
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	guess := suggest.DidYouMean(site.String(), names)
	if more := len(names) - mostListed; more > 0 {
		names = append(names[:mostListed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("-case: the service made no call %s.%s\nThe calls that were seen:\n  %s\nFor a fallback, add the fault that brings it out to the case",
		site, guess, strings.Join(names, "\n  "))
}
