package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the build, with -X main.version.
var version string

// versionText is that, or else what Go recorded: the version that `go install` fetched, or the checkout's tag or commit.
func versionText() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

type versionJSON struct {
	FormatVersion int    `json:"format_version"`
	Version       string `json:"version"`
	Platform      string `json:"platform"`
}

func (a *app) version() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := versionJSON{formatVersion, versionText(), runtime.GOOS + "_" + runtime.GOARCH}
			if asJSON {
				return printJSON(v)
			}
			fmt.Printf("simload %s\non %s\n", v.Version, v.Platform)
			return nil
		},
	}
	addJSONFlag(c, &asJSON)
	return c
}
