package serve

// divertStdout leaves it to go-plugin, as an open handle cannot be pointed elsewhere.
func divertStdout() error { return nil }
