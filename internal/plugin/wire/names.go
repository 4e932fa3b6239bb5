package wire

import (
	"fmt"
	"slices"

	"github.com/simload/simload/plugins/proto"
)

// The names that the language itself uses, where a provider's would stand beside them.
var (
	reservedInSettings  = []string{"alias", "for_each"}
	reservedInMessages  = []string{"index", "elapsed_ms"}
	reservedInArguments = []string{
		"provider", "for_each", "when", "percent", "timeout", "let", "take", "expect", "set",
		"outcomes", "measures", "retry", "impatience", "mock", "on_message", "parallel",
	}
)

// ValidateNames refuses an operation that uses one of simload's own names.
func ValidateNames(o *proto.Operation) error {
	if o.GetOp() == proto.Op_SETTINGS {
		return refuse(reservedInSettings, o.GetArgs(), "it has a setting")
	}
	if err := refuse(reservedInArguments, o.GetArgs(), fmt.Sprintf("%q has an argument", o.GetName())); err != nil {
		return err
	}
	return refuse(reservedInMessages, o.GetMessage(), fmt.Sprintf("the messages of %q have a field", o.GetName()))
}

func refuse(reserved []string, fields []*proto.Field, place string) error {
	for _, f := range fields {
		if slices.Contains(reserved, f.GetName()) {
			return fmt.Errorf("%s named %q, and that name is reserved: it belongs to simload. Rename it in the provider", place, f.GetName())
		}
	}
	return nil
}
