// Package schema describes, as plain data, what a provider accepts and returns,
// and what it has to say about a block of configuration.
//
// Arguments travel as JSON objects. A Duration is whole nanoseconds, Bytes is
// base64, and a File is {"name": "...", "content": base64}. Null arguments and
// null entries of a Map are left out.
package schema

import (
	"fmt"
	"regexp"
)

// Provider is everything that a provider offers.
type Provider struct {
	Name, Version string
	// Minor is the provider's revision of the protocol.
	Minor    uint32
	Settings Operation
	// Actions is keyed by kind, such as "request".
	Actions map[string]Operation
	// Checks is keyed by name, such as "has_credit".
	Checks map[string]Operation
}

// Operation is one kind of action, or a provider's settings.
type Operation struct {
	Name, Doc    string
	Args, Result []Field
	// Timings names the parts of a call that are timed, without "_ms".
	Timings []string
	// Streams says that an action can hand over messages, which have the fields of Message.
	Streams bool
	Message []Field
	// Fixes says that a check comes with a fix, which takes the same arguments.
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
	// Default is wire JSON, or empty when there is none.
	Default   string
	Required  bool
	Sensitive bool
	// Item says that a check's argument is the column of that name in the pool's row, unless `with` sets it.
	Item bool
	// Block says that the field is written as a nested block.
	Block bool
	// Segments says that interpolated values are escaped as path segments.
	Segments bool
	// Target says that the field says where traffic goes.
	Target bool
}

// Block is a block of configuration as a provider sees it.
type Block struct {
	// Action is the action's kind or the check's name, or empty for the provider's settings.
	Action string
	Role   Role
	// Constants is a JSON object of the arguments that are known before a run.
	Constants []byte
	// Varying names the arguments that come with each call.
	Varying []string
	// Settings are its provider's, in a block that is to be validated against them.
	Settings *Block
}

// Role tells an action's block from a check's and a fix's.
type Role uint8

// The roles of a block that is not a provider's settings.
const (
	RoleAction Role = iota
	RoleCheck
	RoleFix
)

// Template is an action made ready for the calls of one run.
type Template struct {
	Block Block
	// Reads lists the paths under `result` that expressions read.
	// An empty path stands for the whole result.
	Reads [][]string
	// Streaming says that the action has on_message, and MessageReads what that reads of each message.
	Streaming    bool
	MessageReads [][]string
	// Run is the id of the run.
	Run string
}

// Diagnostic is a provider's complaint about a block.
type Diagnostic struct {
	Warning         bool
	Summary, Detail string
	// At is the path of the argument at fault, or empty for the whole block.
	At []string
}

// Report is a provider's answer about a block.
type Report struct {
	Diagnostics []Diagnostic
	// Targets lists the URLs or host:port pairs that traffic would go to.
	Targets []string
}

// A name has no "_", since an action's type is cut at its first.
var providerName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// CheckProviderName refuses a name that a provider cannot have.
func CheckProviderName(name string) error {
	if !providerName.MatchString(name) {
		return fmt.Errorf("%q cannot name a provider: start with a letter, and use lower-case letters, digits and dashes", name)
	}
	return nil
}
