package wire

import (
	"fmt"
	"slices"

	"github.com/simload/simload/plugins/proto"
)

// A provider may not give its fields these names, because the configuration language uses them in the same places.
var (
	reservedInSettings  = []string{"alias", "for_each"}
	reservedInMessages  = []string{"index", "elapsed_ms"}
	reservedInArguments = []string{
		"provider", "for_each", "when", "percent", "timeout", "let", "take", "expect", "set",
		"outcomes", "measures", "retry", "impatience", "mock", "on_message", "parallel",
	}
)

// ValidateNames returns an error if an operation uses a reserved name.
func ValidateNames(o *proto.Operation) error {
	if o.GetOp() == proto.Op_SETTINGS {
		return checkReserved(reservedInSettings, o.GetArgs(), "it has a setting")
	}
	if err := checkReserved(reservedInArguments, o.GetArgs(), fmt.Sprintf("%q has an argument", o.GetName())); err != nil {
		return err
	}
	return checkReserved(reservedInMessages, o.GetMessage(), fmt.Sprintf("the messages of %q have a field", o.GetName()))
}

func checkReserved(reserved []string, fields []*proto.Field, place string) error {
	for _, f := range fields {
		if slices.Contains(reserved, f.GetName()) {
			return fmt.Errorf("%s named %q, and that name is reserved: it belongs to simload. Rename it in the provider", place,
				f.GetName())
		}
	}
	return nil
}
