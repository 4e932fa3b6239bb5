package schema

import (
	"fmt"
	"regexp"
)

// A name has no "_", since an action's type is cut at its first.
var providerName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// CheckProviderName refuses a name that a provider cannot have.
func CheckProviderName(name string) error {
	if !providerName.MatchString(name) {
		return fmt.Errorf("%q cannot name a provider: start with a letter, and use lower-case letters, digits and dashes", name)
	}
	return nil
}
