// Command bench holds simload to its targets for CPU, memory and timing, on
// loopback and beside other load tools. docs/performance.md describes the method.
package main
