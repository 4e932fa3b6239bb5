// Package dbtest runs a real database server for one test, on loopback and in a temporary folder. The test is skipped
// under -short. If the server is not installed, the test is skipped too, or fails if CI is set.
package dbtest
