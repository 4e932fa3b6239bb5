package sanitize

import (
	"net/url"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/call"
)

// maxReportedNames bounds a client's reported secrets, against a target that names each cookie afresh.
const maxReportedNames = 64

// ReportedSecrets are the credentials that providers keep for one client, such as its cookies. The oldest name is first.
type ReportedSecrets []reportedSecret

type reportedSecret struct {
	name, value string
	// previous is kept because a violation also shows the state from before the reply.
	previous string
}

func (r *ReportedSecrets) Add(secrets []call.Secret) {
	for _, s := range secrets {
		i := slices.IndexFunc(*r, func(old reportedSecret) bool { return old.name == s.Name })
		if i < 0 {
			*r = append(*r, reportedSecret{name: s.Name, value: s.Value})
		} else if old := &(*r)[i]; old.value != s.Value {
			old.value, old.previous = s.Value, old.value
		}
	}
	if extra := len(*r) - maxReportedNames; extra > 0 {
		// The first names stay, since a login sets its cookie early.
		*r = slices.Delete(*r, maxReportedNames/2, maxReportedNames/2+extra)
	}
}

// AppendTo adds the values to a list, also without the percent-encoding that servers give cookies.
func (r *ReportedSecrets) AppendTo(secrets []string) []string {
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

// ShowState returns a value of one of a client's state names as JSON text that is safe to show.
func ShowState(client *program.Client, slot int, x value.Value, secrets []string) string {
	if client.Sensitive[slot] && !x.IsNull() {
		return redact.Masked
	}
	return redact.Text(x.String(), secrets)
}

func AppendSensitive(secrets []string, client *program.Client, state []value.Value) []string {
	for slot, x := range state {
		if client.Sensitive[slot] {
			secrets = append(secrets, program.SecretTexts(x)...)
		}
		secrets = AppendCredentials(secrets, client.Credentials[slot], x)
	}
	return secrets
}

func AppendCredentials(secrets []string, paths []program.Path, x value.Value) []string {
	for _, path := range paths {
		secrets = append(secrets, path.Secrets(x)...)
	}
	return secrets
}
