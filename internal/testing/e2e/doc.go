// Package e2e tests simload as its users meet it: the real binary, run in a
// folder of files, against a loopback server that keeps its own log.
//
// A test makes a workspace, which comes with a target and with the blocks in
// testdata/common.sim.hcl. It waits on conditions, never for a guessed time.
// Tests that check a promise about time do not run in parallel.
package e2e
