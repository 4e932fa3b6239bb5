package sdk_test

import (
	"fmt"
	"testing"
)

// t replaces the *testing.T in the examples, which are given none.
var t standIn

type standIn struct{ testing.TB }

func (standIn) Helper()                           {}
func (standIn) Cleanup(func())                    {}
func (standIn) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (standIn) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (standIn) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
