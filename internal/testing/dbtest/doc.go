// Package dbtest runs a real database server for one test, on loopback and in
// a temporary folder. Where the server is not installed the test is skipped,
// or fails if CI is set.
package dbtest
