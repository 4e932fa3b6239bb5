// Command bench measures the CPU that load tools spend on a request, against a
// real nginx on loopback. docs/performance.md describes the method.
package main
