// Package streams defines the six JetStream streams of a workspace: their names, subjects and size limits.
package streams

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

const (
	// Count is the number of streams in a workspace.
	Count = 6
	// WorkspaceKey is the key of the workspace record in the control stream.
	WorkspaceKey = "workspace"

	// The max_bytes of the record streams. They get one only if the account's limits call for it.
	controlBytes = 256 << 20
	ledgersBytes = 256 << 20
	objectsBytes = 512 << 20
	// The max_bytes of the history streams.
	secondsBytes = 1 << 30
	minutesBytes = 512 << 20
	hoursBytes   = 512 << 20
	// WorkspaceBytes is what a workspace reserves on each replica if every stream has its full max_bytes.
	WorkspaceBytes = controlBytes + ledgersBytes + objectsBytes + secondsBytes + minutesBytes + hoursBytes
)

// Spec describes one stream.
type Spec struct {
	Config jetstream.StreamConfig
	// Prefix begins all of the stream's subjects.
	Prefix string
	// fullBytes is the stream's part of WorkspaceBytes.
	fullBytes int64
}

// Layout describes the streams of one workspace.
type Layout struct {
	// Name is in the name of every stream, and begins the subjects of requests between processes.
	Name string
	// The record streams never drop a message to make space. They follow the conventions of NATS's
	// key-value and object buckets, so that its tools can read them.
	Control, Ledgers, Objects Spec
	// The history streams hold metrics at three resolutions. They are separate from
	// the records, so that a long run cannot use up the space that a halt needs.
	Seconds, Minutes, Hours Spec

	WorkspaceSubject, ObjectChunkPrefix, ObjectMetaPrefix string
}

// NewLayout returns the layout of the workspace with the given name.
func NewLayout(workspace string) Layout {
	name := "simload_" + workspace
	objects := "$O." + name + "_objects."
	l := Layout{
		Name: name, ObjectChunkPrefix: objects + "C.", ObjectMetaPrefix: objects + "M.",
		Control: keyValueSpec(name+"_control", controlBytes),
		Ledgers: keyValueSpec(name+"_ledgers", ledgersBytes),
		// Seconds has no MaxAge: on startup the server would drop samples that a
		// crashed agent had not yet added to the totals. The store's Compactor drops them instead.
		Seconds: historySpec(name, "history", 0, secondsBytes),
		Minutes: historySpec(name, "minutes", 24*time.Hour, minutesBytes),
		Hours:   historySpec(name, "hours", state.HistoryAge, hoursBytes),
	}
	l.Objects = Spec{Prefix: objects, fullBytes: objectsBytes, Config: jetstream.StreamConfig{
		Name: "OBJ_" + name + "_objects", Subjects: []string{l.ObjectChunkPrefix + ">", l.ObjectMetaPrefix + ">"},
		Discard: jetstream.DiscardNew, AllowRollup: true,
	}}
	l.WorkspaceSubject = l.Control.Prefix + WorkspaceKey
	return l
}

// All returns every stream.
func (l *Layout) All() []Spec {
	return []Spec{l.Control, l.Ledgers, l.Objects, l.Seconds, l.Minutes, l.Hours}
}

func keyValueSpec(bucket string, fullBytes int64) Spec {
	prefix := "$KV." + bucket + "."
	return Spec{Prefix: prefix, fullBytes: fullBytes, Config: jetstream.StreamConfig{
		Name: "KV_" + bucket, Subjects: []string{prefix + ">"},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, AllowRollup: true, DenyDelete: true,
	}}
}

func historySpec(workspace, name string, maxAge time.Duration, maxBytes int64) Spec {
	prefix := workspace + "." + name + "."
	return Spec{Prefix: prefix, fullBytes: maxBytes, Config: jetstream.StreamConfig{
		Name: workspace + "_" + name, Subjects: []string{prefix + ">"}, MaxAge: maxAge, MaxBytes: maxBytes,
	}}
}
