// Package rawtcp reads and writes a TCP connection with fewer and cheaper system calls than package net, where the
// system allows it. It also tells whether an idle connection is quiet, which means open and with nothing to read.
package rawtcp

import "errors"

// ErrNotQuiet means that the peer has closed an idle connection or has sent on it, and that nothing was written.
var ErrNotQuiet = errors.New("the idle connection was closed")
