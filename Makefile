export CGO_ENABLED = 0

MODULES := . e2e release compat/outsider
TAGS := node,bench,soak,peers

export VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
export COMMIT ?= $(shell git rev-parse HEAD 2>/dev/null)
STAMP := github.com/holdfast-dev/holdfast/internal/version

.PHONY: help build image dist demo test test-unit test-release test-lab test-peers test-node compat soak bench lint vet lab-up lab-down node-up node-down bin/lab

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build Holdfast into bin/
	go build -ldflags='-s -w -X $(STAMP).release=$(VERSION) -X $(STAMP).commit=$(COMMIT)' -o bin/ ./cmd/...

image: ## Build the image into dist/; IMAGE=registry.example.com/holdfast:v1 also pushes it
	@go -C release run ./cmd/release image ..

dist: ## Build the CLI for each system into dist/, with SBOMs, the chart, a krew manifest and checksums
	@release/dist

demo: bin/lab ## Delete a namespace on a throwaway cluster, and get it back
	@bin/lab demo

test: test-unit test-release test-lab ## Run all tests that need neither root nor the peers

# The race detector would take five minutes over the trash's model, so it sees only a part of its histories.
test-unit: ## Run the tests that need no cluster; RACE=1 adds the race detector, which needs a C compiler
ifeq ($(RACE),1)
	CGO_ENABLED=1 go test -race -short ./...
	go test -run=TestNoHistoryLosesOrLeaksAVolume ./internal/controller/trash
else
	go test ./...
endif

test-release: ## Build a release for this machine and check it, and lint the workflows
	go -C release test -count=1 -timeout=20m ./...
	@for tool in goreleaser syft helm actionlint; do release/tool $$tool >/dev/null 2>&1 || echo "NOT RUN: the tests that need $$tool. Install it, or micromamba." >&2; done

# The lab's own tests run apart, as the CSI sanity suite refuses -parallel.
# The scenarios are short of CPU, not memory, so their programs collect garbage less often.
test-lab: bin/lab ## Run the lab's scenarios; RUN=regexp picks some
	@bin/lab tools
	go -C e2e test -count=1 -run='$(RUN)' $$(go -C e2e list ./... | grep -v '/scenarios$$')
	GOGC=$${GOGC:-300} go -C e2e test -count=1 -timeout=40m -parallel=8 -run='$(RUN)' ./scenarios
	@git cat-file -e '5f758f9^{commit}' 2>/dev/null || echo 'NOT RUN: the scenarios that need commit 5f758f9. In a shallow clone, run: git fetch --unshallow' >&2

test-peers: bin/lab ## Run on Velero 1.14, the AWS EBS CSI driver and, as root, CloudNativePG; RUN=regexp picks some tests
	@bin/lab peers
	GOGC=$${GOGC:-300} go -C e2e test -tags=peers -count=1 -timeout=20m -parallel=12 -run='$(RUN)' ./peers $$(bin/lab node-check 2>/dev/null && echo ./operators)
	@obstacle=$$(bin/lab node-check 2>&1) || echo "NOT RUN: the test of CloudNativePG, because $${obstacle#lab: }" >&2

test-node: ## Install and recover on a real node, as root; RUN=regexp picks some tests
	go -C e2e test -tags=node -count=1 -timeout=20m -parallel=8 -v -run='$(RUN)' ./nodetests

# The soak bounds its own time, so that it always prints its counts.
soak: bin/lab ## Mix backups, restores, deletions and faults, and audit them; takes SOAK_TIME and SEED
	@bin/lab tools
	GOGC=$${GOGC:-300} go -C e2e test -tags=soak -count=1 -timeout=0 -v -run=TestSoak ./soak -soak-time='$(or $(SOAK_TIME),10m)' -seed='$(or $(SEED),0)'

bench: bin/lab ## Time Holdfast beside Velero; RUN=regexp picks benchmarks, BENCH_ARGS takes their flags
	@bin/lab tools
	go -C e2e test -tags=bench -timeout=4h -run='^$$' -bench='$(or $(RUN),.)' -benchtime=1x ./bench $(BENCH_ARGS)

compat: ## Check that the last release's interface and stored formats still work
	go test ./compat
	go -C compat/outsider test ./...

lint: ## Run golangci-lint
	go -C e2e/tools/lint build -o $(CURDIR)/bin/ tool
	for module in $(MODULES); do (cd $$module && $(CURDIR)/bin/golangci-lint run --build-tags=$(TAGS) ./...) || exit 1; done

vet: ## Run go vet
	for module in $(MODULES); do go -C $$module vet -tags=$(TAGS) ./... || exit 1; done

lab-up: bin/lab ## Leave a lab running; takes CSI=1, PLUGIN=0, GROUP_API=0 and VELERO_ARGS
	@bin/lab up

lab-down: bin/lab ## End it
	@bin/lab down

node-up: bin/lab ## Leave a lab with a real node running, as root; Velero is a pod there. CNPG=1 adds CloudNativePG
	@bin/lab node-up

node-down: lab-down ## End it

bin/lab:
	@test -x $@ || echo 'Building the lab. The first time, this takes a few minutes.'
	@go -C e2e build -ldflags='-s -w' -o ../$@ ./cmd/lab
