PORT ?= 7001
FUZZTIME ?= 20s

# Redis and Valkey, for `make test-peers` and `make bench`. Set FLOTILLA_TEST_PEERS to use an installation
# of your own, laid out as redis72/bin, redis88/bin and valkey91/bin.
PEERS := $(abspath $(or $(FLOTILLA_TEST_PEERS),.peers))
PACKAGE_redis72 := redis-server=7.2
PACKAGE_redis88 := redis-server=8.8
PACKAGE_valkey91 := valkey-server=9.1
PACKAGE_lint := golangci-lint=2.12.2

GOLANGCI_LINT ?= .peers/lint/bin/golangci-lint

# One way of compiling for the tests and the linters, so that they share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath -pgo=off
# The binary is guided by cmd/flotilla/default.pgo, for which every package is compiled again. PGO=off is quicker.
PGO ?= auto

.PHONY: build cluster compose dist test test-deploy test-peers test-race test-mutants test-long lint cross fuzz bench profile peers clean

build:
	go build -pgo=$(PGO) -o bin/flotilla ./cmd/flotilla

# Three sharded nodes in the foreground, on PORT and the next two ports. ARGS are flags for every node.
cluster: build
	@go build -o bin/localcluster ./cmd/localcluster
	@exec bin/localcluster -port $(PORT) -- $(ARGS)

# The same in containers, with a password: see docs/deployment.md.
compose: .secrets/password .secrets/cluster-secret
	docker compose up --build --wait
	docker compose exec -T flotilla-1 flotilla cluster status --wait 1m --password-file /run/secrets/password
	@echo 'Try: REDISCLI_AUTH=$$(cat .secrets/password) redis-cli -c -p 7001'

# The containers' user must be able to read a secret, so it is the directory that keeps others out.
.secrets/%:
	@mkdir -p -m 700 .secrets
	od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >$@
	@chmod 644 $@

# Release archives, and their checksums.
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=flotilla-$(VERSION)-$$platform; \
		echo dist/$$name.tar.gz; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -pgo=$(PGO) -ldflags=-s -o dist/$$name/flotilla ./cmd/flotilla; \
		cp -R README.md docs deploy/systemd/flotilla.service dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz >SHA256SUMS

test:
	go test ./...

# The names of the tests in the files with a build tag.
tagged = $(shell grep -rl --include='*_test.go' '^//go:build $(1)' . | xargs sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' | paste -sd'|' -)

# The tests that need real Redis programs.
test-peers: peers
	FLOTILLA_TEST_PEERS=$(PEERS) go test -tags peers -run '^($(call tagged,peers))$$' ./...

# The tests that take minutes, or need a browser or other languages' clients.
test-long: peers
	FLOTILLA_TEST_PEERS=$(PEERS) go test -tags peers,long -timeout 1h -run '^($(call tagged,long))$$' ./...

# The archives, Compose and Kubernetes, the last two in the lab that FLOTILLA_TEST_LAB names. ARGS=-short is a quick run.
test-deploy: peers
	FLOTILLA_TEST_PEERS=$(PEERS) go test ./deploy -tags deploy -timeout 2h -count 1 -v $(ARGS)

# What runs most goroutines side by side. RACE_PACKAGES=... RACE_E2E=. covers everything, in several minutes more.
RACE_PACKAGES ?= gateway peer poll shard
RACE_E2E ?= Gateway|Lease|Kills|Sub|Track|Block|Replica|Transaction|Save|MoveSurvives
test-race:
	CGO_ENABLED=1 go test -race -short $(addprefix ./,$(RACE_PACKAGES))
	CGO_ENABLED=1 go test -race -short -run '$(RACE_E2E)' ./e2e

# Builds that lack one safeguard each, which the drills must catch.
test-mutants:
	go test -tags mutants -run Mutant ./drill

lint: $(filter .peers/%,$(GOLANGCI_LINT))
	go vet -tags peers,mutants,long,deploy ./...
	$(GOLANGCI_LINT) run --build-tags peers,mutants,long,deploy ./...

# Only checks that the server compiles for macOS, so it does not optimise.
cross:
	GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l' -o /dev/null ./cmd/flotilla

# Every fuzz target in turn, for FUZZTIME each.
fuzz:
	@set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

# ARGS choose rows, systems and lengths: make bench ARGS=-help
bench: build peers
	@FLOTILLA_TEST_PEERS=$(PEERS) go run ./bench $(ARGS)

# Renews the profile that guides the compiler, under the loads of every type, on one node and on three.
PROFILED_ROWS := ^((cluster|single)-[gs]et-(1|32|expiring)|single-(m.*|scan)|(huge-)?[a-z]+-(read|write)|size-1kb-.*|script-.*|stream-group|blocking-queue|publish-.*|gateway-[gs]et)$$
profile: build
	go run ./bench -systems flotilla -rounds 1 -seconds 5 -rows '$(PROFILED_ROWS)' -profile cmd/flotilla/default.pgo

peers: $(if $(FLOTILLA_TEST_PEERS),,$(foreach peer,redis72 redis88 valkey91,.peers/$(peer)/bin/redis-server))

define install
@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $(PACKAGE_$*) from conda-forge." >&2; exit 1; }
micromamba create --yes --quiet --prefix $(abspath .peers/$*) --override-channels --channel conda-forge '$(PACKAGE_$*)' >&2
endef

.peers/%/bin/redis-server:
	$(install)

.peers/%/bin/golangci-lint:
	$(install)

clean:
	rm -rf bin dist
