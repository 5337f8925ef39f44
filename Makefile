GO ?= go
# The benchmark's workload: the public one if it lies beside the checkout, else a generated one.
WORKLOAD ?= $(wildcard ../shared/bench)
BENCHFLAGS ?=
CONFORMANCEFLAGS ?=

.PHONY: build test lint bench conformance

build:
	CGO_ENABLED=0 $(GO) build -o bin/sanmon ./cmd/sanmon

test:
	$(GO) test ./...

lint:
	golangci-lint run ./...
	$(GO) vet ./...

bench: build
	CGO_ENABLED=0 $(GO) build -o bin/ ./bench ./bench/floor
	bin/bench -workload '$(WORKLOAD)' $(BENCHFLAGS)

conformance: build
	@CGO_ENABLED=0 $(GO) build -o bin/ ./conformance
	@bin/conformance $(CONFORMANCEFLAGS) $(SUITE)
