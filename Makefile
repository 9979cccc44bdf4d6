export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

# Where `make run` keeps its state, and extra flags for the server that it starts.
RUN_DIR ?= .run
RUN_ARGS ?=
# Extra flags for `go test`, and for the benchmarks.
TEST_ARGS ?=
BENCH_ARGS ?=

# Leaving out debug information makes linking much faster.
LDFLAGS ?= -s -w

# The other modules keep optional dependencies out of the main one.
MODULES := . hack/release test/clients/controllerruntime
in-each-module = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

.PHONY: build run test test-race test-unit test-e2e bench generate verify verify-format verify-vet verify-lint verify-modules verify-generated

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
	go run ./hack/install bin/kubectl

# `go run` would not pass SIGTERM on.
run: build
	go build -ldflags '$(LDFLAGS)' -o .cache/run ./hack/run
	@exec .cache/run -dir "$(RUN_DIR)" -- $(RUN_ARGS)

test: test-unit test-e2e

test-unit:
	go test $(TEST_ARGS) $$(go list ./... | grep -v "^$$(go list -m)/test/")

# Each package starts a cluster. Tests mostly wait on it, so more run at once than there are cores.
test-e2e: build
	@rm -f .cache/skipped
	go test -p 2 -parallel 8 -count=1 -timeout 30m $(TEST_ARGS) ./test/...
	@test ! -f .cache/skipped || sort -u .cache/skipped

# The servers are built with the detector too, and report to files, since their exit codes are not always read.
test-race:
	rm -rf .cache/race && mkdir -p .cache/race
	GORACE=log_path="$(CURDIR)/.cache/race/report" $(MAKE) test CGO_ENABLED=1 GOFLAGS="$(GOFLAGS) -race"
	@test -z "$$(ls .cache/race)" || { cat .cache/race/*; exit 1; }

bench: build
	go run ./test/bench $(BENCH_ARGS)

generate:
	@set -e; for script in hack/update-*.sh; do echo "$$script"; "$$script"; done

verify: verify-format verify-modules verify-generated verify-vet verify-lint

verify-format:
	@set -e; files=$$(gofmt -l artifacts cmd hack internal pkg test); \
	test -z "$$files" || { echo "Run gofmt -w on:" $$files; exit 1; }

verify-modules:
	$(call in-each-module,go mod tidy -diff)

verify-generated:
	hack/verify-generated.sh

verify-vet:
	$(call in-each-module,go vet ./...)

verify-lint:
	go run ./hack/install .cache/golangci-lint
	$(call in-each-module,"$(CURDIR)/.cache/golangci-lint" run)

-include hack/make/*.mk
