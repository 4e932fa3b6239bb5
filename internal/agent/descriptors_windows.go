package agent

// Descriptors is 0, for unknown: Windows has no such limit to ask for.
func Descriptors() int { return 0 }
