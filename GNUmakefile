VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD_FLAGS = -trimpath -ldflags '-X main.version=$(VERSION)'

# RACE=1 turns the race detector on, in the binary that internal/testing/e2e builds too.
# `make lint` runs all of vet; go test would analyse every dependency again for a part of it.
TEST_FLAGS = -vet=off $(if $(filter 1,$(RACE)),-race)

# The OTLP receiver that the end-to-end tests build. It is a module of its own, which ./... leaves out.
COLLECTOR = internal/testing/collector

.PHONY: build install dist test simulate planted fuzz race lint bench demo formats

build:
	CGO_ENABLED=0 go build $(BUILD_FLAGS) -o bin/simload ./cmd/simload

install:
	CGO_ENABLED=0 go install $(BUILD_FLAGS) ./cmd/simload

# An archive for each platform, and their checksums, in place of whatever dist/ held.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
dist: build
	@sh .ci/dist bin/simload '$(VERSION)' $(PLATFORMS)

# The end-to-end tests check promises about time, so they run after the rest, not beside them.
# They mostly wait, so several run at once even on two cores.
test:
	go test $(TEST_FLAGS) $$(go list ./... | grep -v '/internal/testing/e2e$$')
	go test $(TEST_FLAGS) -parallel 6 -timeout 20m ./internal/testing/e2e

# A whole cluster on virtual time, through the faults of each seed. SEEDS=1 prints that seed's trace.
FROM ?= 1
SEEDS ?= 10000
simulate:
	go test ./internal/testing/clustersim -run 'TestSeeds$$' -count 1 -v -timeout 0 -from $(FROM) -seeds $(SEEDS)

planted:
	go test ./internal/testing/clustersim -run TestPlantedBugs -count 1 -v -timeout 0 -planted

# A search led by coverage, for FUZZTIME on each target that FUZZ matches. `make test` has their short seeded runs.
FUZZ ?= .
FUZZTIME ?= 30s
fuzz:
	sh internal/testing/fuzztest/search.sh $(FUZZTIME) '$(FUZZ)' ./...

# The race detector on what starts goroutines, and on a few whole runs. `make test RACE=1` takes several times as long.
race:
	go test -vet=off -race ./internal/agent ./internal/output/prometheus ./internal/output/otlp ./internal/plugin/host ./internal/output/webhook ./internal/load/runner ./internal/load/mailbox ./internal/load/queue ./internal/cluster/store/... ./plugins/... ./providers/...
	go test -vet=off -race -parallel 4 ./internal/testing/e2e -run 'GrowingARun|LeasesOverHTTP|TakeLends|LinkCanOnly|NoticesOfARun|KilledProvider|SecondInterrupt|EightWorkersNever|ReviewersOnEight'

# A cache that checkouts share gives findings with another checkout's paths, which no exclusion matches.
lint:
	GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache' golangci-lint run ./...
	go vet ./...
	cd $(COLLECTOR) && go mod tidy -diff && go vet . && GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache' golangci-lint run .

# A missed target fails it, but only once every part has run. A tool that cannot be installed is skipped.
bench: build
	CGO_ENABLED=0 go build -trimpath -o bin/simload-provider-noop ./internal/testing/bench/noop
	CGO_ENABLED=0 go build -trimpath -o bin/simload-provider-rideshare ./examples/provider-rideshare
	CGO_ENABLED=0 go build -trimpath -o bin/nats-server github.com/nats-io/nats-server/v2
	-test -x bin/vegeta || GOBIN="$$PWD/bin" go install github.com/tsenart/vegeta/v12@v12.13.0
	-test -x bin/ghz || GOBIN="$$PWD/bin" go install github.com/bojand/ghz/cmd/ghz@v0.93.0
	missed=0; \
	go test ./internal/plugin/host -run '^$$' -bench NoOp -benchtime 1000000x || missed=1; \
	go test ./internal/cluster/coordinator -run '^$$' -bench FiftyAgents -benchtime 20x || missed=1; \
	go test ./internal/output/otlp -run '^$$' -bench Span -cpu 1 -benchtime 10x || missed=1; \
	go test ./internal/load/sampler -run '^$$' -bench RunLength -benchtime 1x || missed=1; \
	go test ./internal/server/view -run '^$$' -bench DayReport -benchtime 5x || missed=1; \
	go test ./internal/analysis/rehearsal -run '^$$' -bench SixHours -benchtime 1x || missed=1; \
	go test ./internal/command/test -run '^$$' -bench Isolated -benchtime 5x || missed=1; \
	go test ./internal/fault/proxyctl -run '^$$' -bench PassingThrough -benchtime 5000x || missed=1; \
	go run ./internal/testing/bench $(BENCH_FLAGS) || missed=1; \
	exit $$missed

# An example without a service of its own runs against rideshare's, and tracing against the shop.
EXAMPLE ?= rideshare
SERVICE = $(or $(wildcard examples/$(EXAMPLE:tracing=shop)/service),examples/rideshare/service)
PROVIDER = $(if $(wildcard examples/provider-$(EXAMPLE)),bin/simload-provider-$(EXAMPLE))

demo: build
	$(if $(wildcard examples/$(EXAMPLE)/main.sim.hcl),,$(error EXAMPLE must be one of: $(patsubst examples/%/main.sim.hcl,%,$(wildcard examples/*/main.sim.hcl))))
	CGO_ENABLED=0 go build -trimpath -o bin/$(EXAMPLE) ./$(SERVICE)
	$(if $(PROVIDER),CGO_ENABLED=0 go build -trimpath -o $(PROVIDER) ./examples/provider-$(EXAMPLE))
	@exec sh examples/demo.sh bin/simload bin/$(EXAMPLE) examples/$(EXAMPLE) $(PROVIDER)

# Writes this version's stored data as new test fixtures, on Linux. A store records its user and host, so these get other names.
formats:
	test -n '$(NAME)'
	unshare --user --map-root-user --uts sh -c 'hostname fixture && go test ./internal/testing/e2e -count=1 -run TestWriteFormats -write-formats "$(NAME)"'
