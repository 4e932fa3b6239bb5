// Package layout holds the tests that keep the module's packages in their
// layers, and the pure ones pure.
package layout
