package serve

// divertStdout leaves it to go-plugin, as an open handle cannot be pointed elsewhere.
func divertStdout() error { return nil }

// stdoutUnread has nothing to add, as watchParent also notices a parent that has exited already.
func stdoutUnread() bool { return false }
