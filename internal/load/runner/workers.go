package runner

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
)

// workersVariable fixes the number of workers.
const workersVariable = "SIMLOAD_WORKERS"

// workerLimit is the most workers that an engine can have.
const workerLimit = 1024

// MaxWorkers returns the most workers that a runner uses: SIMLOAD_WORKERS, or else one for each core that the process
// may use. GOMAXPROCS follows a container's CPU limit.
func MaxWorkers() (int, error) {
	text := os.Getenv(workersVariable)
	if text == "" {
		return min(runtime.GOMAXPROCS(0), workerLimit), nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > workerLimit {
		return 0, fmt.Errorf("%s is %q, but must be a whole number from 1 to %d", workersVariable, text, workerLimit)
	}
	return n, nil
}
