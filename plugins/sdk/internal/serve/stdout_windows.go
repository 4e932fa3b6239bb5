package serve

// divertStdout does nothing, because Windows cannot redirect an open handle. go-plugin still replaces os.Stdout.
func divertStdout() error { return nil }

// stdoutHasNoReader is not needed on Windows, where watchParent also notices a parent that has exited already.
func stdoutHasNoReader() bool { return false }
