package planner

import "github.com/simload/simload/internal/base/redact"

// changedUnderLoad is the note on a variable that changes for a run that is under way.
const changedUnderLoad = valueChanged + "; actions take it from each client's next session"

// changedVariables returns a line for each variable of env() that changes for a simulation or a pool.
func changedVariables(names []string, note string) (items []item) {
	for _, name := range names {
		items = append(items, item{action: Update, name: "env." + name, value: redact.Masked, note: note})
	}
	return items
}
