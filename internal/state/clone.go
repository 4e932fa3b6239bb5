package state

import "encoding/json"

// Clone returns a copy that shares no memory with the run.
func (r *Run) Clone() *Run {
	clone := cloneRecord(r)
	clone.Seen = r.Seen
	return clone
}

// Clone returns a copy that shares no memory with the workspace.
func (w *Workspace) Clone() *Workspace { return cloneRecord(w) }

// cloneRecord copies by way of JSON, as the store does. It panics for a record that could not be stored.
func cloneRecord[R Run | Workspace](record *R) *R {
	clone := new(R)
	text, err := json.Marshal(record)
	if err == nil {
		err = json.Unmarshal(text, clone)
	}
	if err != nil {
		panic(err)
	}
	return clone
}
