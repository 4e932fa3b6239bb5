package sanitize

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

// maxReplaced bounds Replaced for a client that always has a call in flight, such as a stream.
const maxReplaced = 32

// Replaced holds values with secrets that a client's state no longer has. A call that was in flight may have sent them.
type Replaced []replacedValue

type replacedValue struct {
	slot  int
	value value.Value
}

// Note adds an old value of a slot, if that may hold a secret. Past a limit it keeps the first values and the latest.
func (r *Replaced) Note(client *program.Client, slot int, old value.Value) {
	if old.IsNull() || !mayHoldSecret(client, slot) {
		return
	}
	if len(*r) == maxReplaced {
		*r = slices.Delete(*r, maxReplaced/2, maxReplaced/2+1)
	}
	*r = append(*r, replacedValue{slot, old})
}

// AppendTo appends the secrets in the values.
func (r *Replaced) AppendTo(secrets []string, client *program.Client) []string {
	for _, old := range *r {
		secrets = appendOfSlot(secrets, client, old.slot, old.value)
	}
	return secrets
}

func mayHoldSecret(client *program.Client, slot int) bool {
	return client.Sensitive[slot] || len(client.Credentials[slot]) > 0
}
