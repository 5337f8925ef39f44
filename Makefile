GO ?= go
# The benchmark's workload: the public one if it lies beside the checkout, else a generated one.
WORKLOAD ?= $(wildcard ../shared/bench)
BENCHFLAGS ?=
CONFORMANCEFLAGS ?=
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

.PHONY: build test race lint bench conformance dist

build:
	CGO_ENABLED=0 $(GO) build -o bin/sanmon ./cmd/sanmon

test:
	$(GO) test ./...

# A server that the tests start must end at its first race, or nobody would read of it.
race:
	CGO_ENABLED=1 GORACE=halt_on_error=1 $(GO) test -race -timeout 30m ./internal/cluster/... ./internal/check ./internal/engine \
		./internal/globalcontext ./internal/image ./internal/lang/rego ./internal/signature ./internal/webhook

lint:
	golangci-lint run ./...
	$(GO) vet ./...

bench: build
	CGO_ENABLED=0 $(GO) build -o bin/ ./bench ./bench/floor
	bin/bench -workload '$(WORKLOAD)' $(BENCHFLAGS)

conformance: build
	@CGO_ENABLED=0 $(GO) build -o bin/ ./conformance
	@bin/conformance $(CONFORMANCEFLAGS) $(SUITE)

dist:
	CGO_ENABLED=0 GOFLAGS=-trimpath $(GO) run ./release $(PLATFORMS)
