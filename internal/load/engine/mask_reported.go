package engine

import (
	"net/url"
	"slices"

	"github.com/simload/simload/internal/plugin/call"
)

// mostReportedNames bounds a client's reported secrets, against a target that names each cookie afresh.
const mostReportedNames = 64

// reportedSecrets are the credentials that providers keep for one client, such as its cookies. The oldest name is first.
type reportedSecrets []reportedSecret

type reportedSecret struct {
	name, value string
	// previous is kept because a violation also shows the state from before the reply.
	previous string
}

// noteSecrets keeps the credentials that came with a reply to one of a client's calls.
func (c *client) noteSecrets(secrets []call.Secret) {
	if len(secrets) == 0 {
		return
	}
	if sh := c.population.sharing; sh != nil {
		sh.secrets.add(secrets)
		return
	}
	if c.secrets == nil {
		c.secrets = new(reportedSecrets)
	}
	c.secrets.add(secrets)
}

func (r *reportedSecrets) add(secrets []call.Secret) {
	for _, s := range secrets {
		i := slices.IndexFunc(*r, func(old reportedSecret) bool { return old.name == s.Name })
		if i < 0 {
			*r = append(*r, reportedSecret{name: s.Name, value: s.Value})
		} else if old := &(*r)[i]; old.value != s.Value {
			old.value, old.previous = s.Value, old.value
		}
	}
	if extra := len(*r) - mostReportedNames; extra > 0 {
		// The first names stay, since a login sets its cookie early.
		*r = slices.Delete(*r, mostReportedNames/2, mostReportedNames/2+extra)
	}
}

// appendTo adds the values to a list, also without the percent-encoding that servers give cookies.
func (r *reportedSecrets) appendTo(secrets []string) []string {
	if r == nil {
		return secrets
	}
	for _, s := range *r {
		for _, text := range []string{s.value, s.previous} {
			decoded, _ := url.PathUnescape(text) // empty if the text is not so encoded, which masks nothing
			secrets = append(secrets, text, decoded)
		}
	}
	return secrets
}
