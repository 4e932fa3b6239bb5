// Package schema describes, as plain data, what a provider accepts and returns, and what its validation found.
//
// Arguments travel as JSON objects. A Duration is whole nanoseconds, Bytes is base64, and a File is {"name": "...",
// "content": base64}. Null arguments and null entries of a Map are left out.
package schema

import (
	"fmt"
	"regexp"
)

// Provider is the schema of a provider: its settings, actions and checks.
type Provider struct {
	Name, Version string
	// Minor is the minor version of the protocol that the provider implements.
	Minor    uint32
	Settings Operation
	// Actions is keyed by kind, such as "request".
	Actions map[string]Operation
	// Checks is keyed by name, such as "has_credit".
	Checks map[string]Operation
}

// Operation is the schema of one kind of action, of a check, or of a provider's settings.
type Operation struct {
	Name, Doc    string
	Args, Result []Field
	// Timings names the timed phases of a call, without the "_ms" suffix.
	Timings []string
	// Counters names what a call counts, such as "bytes_sent".
	Counters []string
	// Streams is set if the action can deliver messages while it runs. Message lists their fields.
	Streams bool
	Message []Field
	// Fixes is set if the check can also repair a pool item that fails it. The fix takes the same arguments.
	Fixes bool
}

// Kind is the sort of value that a field holds.
type Kind uint8

// The kinds of value. JSON is any value at all.
const (
	String Kind = iota
	Int
	Number
	Bool
	Duration
	Bytes
	File
	JSON
	Object
	List
	Map
)

// Type is the full type of a field.
type Type struct {
	Kind Kind
	// Elem is the element type of a List or a Map.
	Elem *Type
	// Fields are those of an Object.
	Fields []Field
}

// Field is one argument, or one part of a result.
type Field struct {
	Name, Doc string
	Type      Type
	// Default is JSON in the encoding that the package comment describes, or empty when there is no default.
	Default   string
	Required  bool
	Sensitive bool
	// Item is set if a check's argument defaults to the pool item's column of that name, unless the check sets `with`.
	Item bool
	// Block is set if the field is written as a nested block.
	Block bool
	// Segments is set if interpolated values are escaped as URL path segments.
	Segments bool
	// Target is set if the field decides where traffic goes.
	Target bool
}

// Block is a block of configuration as a provider sees it.
type Block struct {
	// Action is the action's kind or the check's name, or empty for the provider's settings.
	Action string
	Role   Role
	// Constants is a JSON object of the arguments that are known before a run.
	Constants []byte
	// Varying names the arguments that are evaluated for each call.
	Varying []string
	// Settings is the provider's settings block. It is set only when this block is sent for validation.
	Settings *Block
}

// Role says whether a block configures an action, a check or a check's fix.
type Role uint8

// The roles of a block that is not a provider's settings.
const (
	RoleAction Role = iota
	RoleCheck
	RoleFix
)

// Template is the part of an action that is the same for every call in a run. It is sent to the provider once.
type Template struct {
	Block Block
	// Reads lists the paths under `result` that expressions read. An empty path means the whole result.
	Reads [][]string
	// Streaming is set if the action has on_message. MessageReads is like Reads, for each message.
	Streaming    bool
	MessageReads [][]string
	// Run is the id of the run.
	Run string
}

// Diagnostic is an error or a warning that a provider found in a block.
type Diagnostic struct {
	Warning         bool
	Summary, Detail string
	// At is the path of the argument at fault, or empty for the whole block.
	At []string
}

// Report is the result of a provider's validation of a block.
type Report struct {
	Diagnostics []Diagnostic
	// Targets lists the URLs or host:port pairs that traffic would go to.
	Targets []string
}

// providerName excludes "_", since the first "_" in an action's type ends the provider's name.
var providerName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// CheckProviderName returns an error if name is not a valid name for a provider.
func CheckProviderName(name string) error {
	if !providerName.MatchString(name) {
		return fmt.Errorf(
			"%q cannot name a provider: start with a letter, and use lower-case letters, digits and dashes", name)
	}
	return nil
}
