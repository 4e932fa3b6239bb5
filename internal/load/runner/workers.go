package runner

import (
	"fmt"
	"os"
	"runtime"
	"strconv"

	"github.com/simload/simload/internal/plugin/call"
)

// workersVariable fixes the number of workers.
const workersVariable = "SIMLOAD_WORKERS"

// Workers says how many workers a runner uses. The zero value means one.
type Workers struct {
	Most int
	// Fixed starts all of them at once. Otherwise the runner adds workers as the load needs them.
	Fixed bool
}

// WorkersFromEnv returns as many workers as SIMLOAD_WORKERS says, or else up to one for each core that the process may
// use. GOMAXPROCS follows a container's CPU limit.
func WorkersFromEnv() (Workers, error) {
	text := os.Getenv(workersVariable)
	if text == "" {
		return Workers{Most: min(runtime.GOMAXPROCS(0), call.MaxWorkers)}, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > call.MaxWorkers {
		return Workers{}, fmt.Errorf("%s is %q, but must be a whole number from 1 to %d",
			workersVariable, text, call.MaxWorkers)
	}
	return Workers{Most: n, Fixed: true}, nil
}
