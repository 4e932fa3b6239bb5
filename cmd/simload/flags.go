package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simload/simload/internal/lang/hclspec"
)

// withTwoDashes rewrites Terraform's -flag as --flag, which cobra would
// otherwise read as a cluster of short flags. A flag's value is left alone.
func withTwoDashes(root *cobra.Command, args []string) []string {
	takesValue := map[string]bool{}
	var collect func(*cobra.Command)
	collect = func(c *cobra.Command) {
		c.LocalFlags().VisitAll(func(f *pflag.Flag) { takesValue["--"+f.Name] = f.NoOptDefVal == "" })
		for _, sub := range c.Commands() {
			collect(sub)
		}
	}
	collect(root)

	out := append([]string{}, args...)
	for i := 0; i < len(out) && out[i] != "--"; i++ {
		if len(out[i]) > 2 && out[i][0] == '-' && out[i][1] != '-' {
			out[i] = "-" + out[i]
		}
		if takesValue[out[i]] {
			i++
		}
	}
	return out
}

// inputFlag is -var or -var-file. Both add to one list, since their order matters.
type inputFlag struct {
	inputs *[]hclspec.Input
	file   bool
}

func (f inputFlag) String() string { return "" }

// Type tells completion that the flag may be repeated.
func (f inputFlag) Type() string { return "stringArray" }

func (f inputFlag) Set(text string) error {
	in := hclspec.Input{File: text}
	if !f.file {
		name, value, ok := strings.Cut(text, "=")
		if in = (hclspec.Input{Name: name, Text: value}); !ok || name == "" {
			return errors.New("write it as name=value")
		}
	} else if text == "" {
		return errors.New("name a file")
	}
	*f.inputs = append(*f.inputs, in)
	return nil
}

func addVariableFlags(c *cobra.Command, inputs *[]hclspec.Input) {
	c.Flags().Var(inputFlag{inputs, false}, "var", "set a variable, as `name=value`")
	c.Flags().Var(inputFlag{inputs, true}, "var-file", "read variables from this `file`")
}

func addTargetFlag(c *cobra.Command, only *[]string) {
	c.Flags().StringArrayVar(only, "target", nil, "change only the simulation at this `address`")
}

func addJSONFlag(c *cobra.Command, asJSON *bool) {
	c.Flags().BoolVar(asJSON, "json", false, "print one JSON object")
}

func addInputFlag(c *cobra.Command, input *bool) {
	c.Flags().BoolVar(input, "input", true, "allow questions; -input=false never asks")
}
