package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the build, with -X main.version.
var version string

func versionText() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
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
