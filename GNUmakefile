VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD_FLAGS = -trimpath -ldflags '-X main.version=$(VERSION)'

# RACE=1 turns the race detector on, in the binary that internal/e2e builds too.
TEST_FLAGS = $(if $(filter 1,$(RACE)),-race)

.PHONY: build install test lint bench demo

build:
	CGO_ENABLED=0 go build $(BUILD_FLAGS) -o bin/simload ./cmd/simload

install:
	CGO_ENABLED=0 go install $(BUILD_FLAGS) ./cmd/simload

# The end-to-end tests check promises about time, so they run after the rest, not beside them.
test:
	go test $(TEST_FLAGS) $$(go list ./... | grep -v '/internal/e2e$$')
	go test $(TEST_FLAGS) ./internal/e2e

lint:
	golangci-lint run ./...
	go vet ./...

bench: build
	go run ./internal/bench -simload bin/simload $(BENCH_FLAGS)

demo: build
	CGO_ENABLED=0 go build -trimpath -o bin/rideshare ./examples/rideshare/service
	@exec sh examples/rideshare/demo.sh bin/simload bin/rideshare
