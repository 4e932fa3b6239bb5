// Command bench checks simload's CPU use, memory and timing against their targets, on loopback, and compares it with
// other load tools. docs/performance.md describes the method.
package main
