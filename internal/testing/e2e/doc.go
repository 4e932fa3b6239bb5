// Package e2e tests simload as its users meet it: the real binary, run in a
// folder of files, against a loopback server that keeps its own log.
//
// A test makes a workspace, which comes with a target and with the blocks in
// testdata/common.sim.hcl. It waits for a condition with await, and calls pause
// only where elapsed time is the subject. Tests that check a promise about time
// do not run in parallel. With -short, the package builds and runs nothing.
package e2e
