package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/simload/simload/internal/state"
)

// embeddedBackend is the -backend that names the store in the data folder.
const embeddedBackend = "embedded"

// backendFlags say which store a command is for, and how to reach it.
type backendFlags struct {
	urls  string
	given state.Backend
}

type backendFlag struct {
	value            *string
	name, env, usage string
}

func (f *backendFlags) list() []backendFlag {
	return []backendFlag{
		{&f.urls, "backend", "SIMLOAD_BACKEND", "the NATS servers, as `URL[,URL]`"},
		{&f.given.Workspace, "workspace", "SIMLOAD_WORKSPACE", "the `name` of the workspace on them"},
		{&f.given.CredentialsFile, "credentials-file", "SIMLOAD_CREDENTIALS_FILE", "a NATS credentials `file`"},
		{&f.given.CAFile, "tls-ca-file", "SIMLOAD_TLS_CA_FILE", "a `file` of authorities to check the servers against"},
		{&f.given.CertFile, "tls-cert-file", "SIMLOAD_TLS_CERT_FILE", "a client certificate's `file`"},
		{&f.given.KeyFile, "tls-key-file", "SIMLOAD_TLS_KEY_FILE", "the `file` of that certificate's key"},
		{&f.given.ServerName, "tls-server-name", "SIMLOAD_TLS_SERVER_NAME", "the `name` to expect in the servers' certificates"},
	}
}

// withBackendFlags gives them to a command and its subcommands.
func (a *app) withBackendFlags(c *cobra.Command) *cobra.Command {
	for _, f := range a.store.list() {
		// The environment is not the default, which help would print, password and all.
		c.PersistentFlags().StringVar(f.value, f.name, "", f.usage+" (or "+f.env+")")
	}
	return c
}

// read returns what the flags, or else the environment, say; the rest is left empty.
func (f *backendFlags) read() (given state.Backend, embedded bool, err error) {
	for _, flag := range f.list() {
		*flag.value = cmp.Or(*flag.value, os.Getenv(flag.env))
	}
	if given = f.given; f.urls == embeddedBackend {
		return state.Backend{}, true, nil
	}
	if f.urls != "" {
		if given.URLs, err = state.ParseURLs(f.urls); err != nil {
			return given, false, fmt.Errorf("-backend: %w", err)
		}
	}
	if err := state.CheckWorkspaceName(cmp.Or(given.Workspace, state.DefaultWorkspace)); err != nil {
		return given, false, fmt.Errorf("-workspace: %w", err)
	}
	if (given.CertFile == "") != (given.KeyFile == "") {
		return given, false, errors.New("-tls-cert-file and -tls-key-file go together; give both")
	}
	return given, false, nil
}

// backend is the shared store that the flags and the environment alone name,
// for a command that has no files to ask.
func (a *app) backend() (state.Backend, error) {
	b, _, err := a.store.read()
	if err == nil && !b.Shared() {
		err = errors.New("name the NATS servers with -backend URL, or in SIMLOAD_BACKEND")
	}
	b.Workspace = cmp.Or(b.Workspace, state.DefaultWorkspace)
	return b, err
}
