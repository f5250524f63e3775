GOLANGCI_VERSION := 2.15.0
GOBIN := $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)
GOLANGCI := $(GOBIN)/golangci-lint
APIDIFF := golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
# The commits whose APIs and stored formats must keep working.
RELEASED := 6a40543,6423346
MODULES := . test redlatchvalkey redlatchgocron bench release examples
# The lowest Go that the library supports.
GO_FLOOR := go1.25.0

# The packages to test, and more flags for go test: make test TESTFLAGS='-run Mutex'
ALL := ./... ./test/... ./redlatchgocron/...
PACKAGES ?= $(ALL)
TESTFLAGS ?=
# go test's cache cannot tell that a server binary has changed, hence -count 1.
GO_TEST = REDLATCH_TEST_REQUIRE=1 go test -race -parallel 16 -count 1 $(TESTFLAGS) $(PACKAGES)
# What test-quick leaves out of its packages: the other deployments, and a test that waits out a long lease.
NOT_QUICK := Sentinel|Cluster|TLS|ACLUser|Quorum|HoldSurvivesRenewalsFailingForAThirdOfTheLease

# Servers from conda-forge, as <package>-<version>, and where they are kept.
SERVERS := redis-server-6.2 redis-server-8 valkey-server-9
KVROCKS := kvrocks-2.14
SERVER_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/redlatch
REDIS_32BIT = $(SERVER_CACHE)/redis-i386/redis-server
PROMTOOL = $(SERVER_CACHE)/prometheus/usr/bin/promtool
version = $(lastword $(subst -, ,$1))
package = $(patsubst %-$(call version,$1),%,$1)
# $(call apt,PACKAGES) installs Debian packages.
apt = sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	$$sudo apt-get update && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y $1

# make bench BENCHFLAGS='-workloads 8x8 -links 1ms' runs a part, and leaves the chart alone.
BENCHFLAGS ?= -svg ../docs/bench.svg
# make chaos CHAOSFLAGS='-seed 7'. docs/verification.md has the flags of a long run.
CHAOSFLAGS ?=
# make sim SEED=7 replays a seed. docs/verification.md has the flags of a long run.
SEED ?=
SIMFLAGS ?= -contended 100000
SIM = go test -count 1 -timeout 0 ./test/sim
# The first is the one that the benchmark runs.
REDISSON_VERSIONS ?= 4.8.0 3.52.0
BENCH_REDISSON = $(firstword $(REDISSON_VERSIONS))
BENCH_JAVA = $(CURDIR)/interop/target/$(BENCH_REDISSON)
HAVE_JAVA = $(shell command -v javac >/dev/null && command -v mvn)

.PHONY: test test-garbage test-quick test-servers test-compatible lint need-redis need-twemproxy need-golangci
.PHONY: test-valkey-go test-floors test-examples test-tools man sums need-chromium
.PHONY: bench test-bench interop need-java chaos sim sim-long sim-exhaustive mutants apidiff

# What runs without the race detector is left out of a run that has been narrowed.
test: need-redis $(if $(filter-out $(ALL),$(PACKAGES))$(TESTFLAGS),,sim test-garbage)
	$(GO_TEST)

test-garbage: need-redis
	REDLATCH_TEST_REQUIRE=1 go test -count 1 $(TESTFLAGS) ./test/garbage

# An answer within a minute: go vet, a few new seeds of the simulator, and without the race detector the root module's
# tests and the main suites on real servers. The suites that mostly wait come first, so that the others run meanwhile.
test-quick: need-redis
	go vet ./... ./test/... ./redlatchvalkey/... ./redlatchgocron/...
	$(SIM) -run NewSeeds -contended 2000
	REDLATCH_TEST_REQUIRE=1 go test -p 4 -parallel 16 -count 1 -skip '^Test($(NOT_QUICK))$$' \
		./test/conformance ./test/mutex ./test/recipes ./... ./test/layout ./test/docs

sim:
	@$(if $(SEED),go run ./test/sim/replay -seed $(SEED),$(SIM))

sim-long:
	$(SIM) -v -run NewSeeds $(SIMFLAGS)

sim-exhaustive:
	$(SIM) -v -run EveryOrder -deep

mutants:
	go test -count 1 -timeout 2h -v $(TESTFLAGS) ./test/mutants -mutate

apidiff:
	test/apidiff $(RELEASED) $(APIDIFF)

# The system's server first, then each of SERVERS.
test-servers: test $(addprefix test-on-,$(SERVERS))

test-on-%: binary = $(SERVER_CACHE)/$*/bin/$(call package,$*)
test-on-%: fetch-%
	@"$(binary)" --version
	REDLATCH_TEST_SERVER="$(binary)" $(GO_TEST)

# The conformance suite on twemproxy, Kvrocks and a 32-bit Redis. It needs Debian on x86.
test-compatible: PACKAGES = -tags compatible -run Compatible ./test/conformance
test-compatible: need-redis need-twemproxy fetch-$(KVROCKS) $(REDIS_32BIT)
	REDLATCH_TEST_TWEMPROXY=/usr/sbin/nutcracker REDLATCH_TEST_KVROCKS="$(SERVER_CACHE)/$(KVROCKS)/bin/kvrocks" \
		REDLATCH_TEST_32BIT="$(REDIS_32BIT)" $(GO_TEST)

# The conformance suite on valkey-go, and then on both clients at once.
test-valkey-go: PACKAGES = ./test/conformance
test-valkey-go: need-redis
	$(GO_TEST) -clients valkey-go
	$(GO_TEST) -clients mixed

# The tests on the lowest versions of Go and of each module, and a check that adding redlatch upgrades none.
test-floors: export GOWORK = off
test-floors: export GOTOOLCHAIN = $(GO_FLOOR)
test-floors: export REDLATCH_TEST_REQUIRE = 1
test-floors: need-redis
	go test -parallel 16 -count 1 ./...
	go test -C test -tags floors -parallel 16 -count 1 $$(go list -C test -tags floors ./... | grep -v -e /sim -e /docs)
	go test -C test -parallel 16 -count 1 ./conformance -clients valkey-go
	go test -C redlatchgocron ./...
	GOOS=darwin go build ./...
	GOOS=windows go build ./...

test-examples:
	go test -C examples ./...

# The web page in Chromium, the metrics and alert rules in promtool, and the manual pages. It needs Debian.
test-tools: PACKAGES = -tags tools -run Tools ./test/cli
test-tools: need-redis need-chromium $(PROMTOOL)
	PATH="$(dir $(PROMTOOL)):$$PATH" $(GO_TEST)
	go test -C release ./...

# Its package is unpacked and not installed, which would start a server.
$(PROMTOOL):
	mkdir -p "$(SERVER_CACHE)/prometheus"
	cd "$(SERVER_CACHE)/prometheus" && { apt-get download prometheus || { $(call apt,) && apt-get download prometheus; }; } && \
		dpkg -x prometheus_*.deb .

man:
	go run -C release ./man ../man

fetch-%:
	@test -x "$(SERVER_CACHE)/$*/bin/$(call package,$*)" || { \
		command -v micromamba >/dev/null || { echo "micromamba is needed to install $*" >&2; exit 1; }; \
		micromamba create -q -y -p "$(SERVER_CACHE)/$*" -c conda-forge "$(call package,$*)=$(call version,$*)"; }

$(REDIS_32BIT):
	test/conformance/fetch-32-bit-redis "$(@D)"

bench: need-redis $(if $(HAVE_JAVA),redisson-$(BENCH_REDISSON))
	@cd bench && go run . $(if $(HAVE_JAVA),-redisson '$(BENCH_JAVA)/classes:$(BENCH_JAVA)/dependency/*') $(BENCHFLAGS)

test-bench: PACKAGES = ./...
test-bench: need-redis
	cd bench && $(GO_TEST)

chaos: need-redis
	go test -tags chaos ./test/chaos/history
	REDLATCH_TEST_REQUIRE=1 go test -tags chaos -parallel 16 -count 1 -timeout 2h -v $(TESTFLAGS) ./test/chaos \
		-released $(RELEASED) $(CHAOSFLAGS)

interop: $(addprefix interop-,$(REDISSON_VERSIONS))

interop-%: PACKAGES = -tags interop ./interop
interop-%: need-redis redisson-%
	REDISSON_VERSION=$* $(GO_TEST)

redisson-%: need-java
	@mvn -B -q -f interop/pom.xml -Dredisson.version=$* compile >&2

lint: need-golangci
	@set -e; for module in $(MODULES); do ( \
		cd $$module; echo "lint $$module"; \
		go vet -tags interop,chaos,compatible,tools ./...; \
		"$(GOLANGCI)" run --build-tags interop,chaos,compatible,tools ./... \
	); done
	GOOS=darwin go build ./...
	GOOS=windows go build ./...

# Completes each go.work.sum after a change of versions. A build needs fewer checksums than go doc, go list -m all
# or go mod download do, and those commands add any that are missing, in everybody's clone.
sums:
	for workspace in . examples; do go -C $$workspace list -m all >/dev/null && go -C $$workspace mod download || exit; done

need-redis:
	@if [ -n "$$REDLATCH_TEST_SERVER" ] || command -v redis-server >/dev/null || command -v valkey-server >/dev/null; then :; \
	elif command -v apt-get >/dev/null; then $(call apt,redis-server); \
	elif command -v brew >/dev/null; then brew install redis; \
	else echo "install redis-server or valkey-server, or set REDLATCH_TEST_SERVER to one" >&2; exit 1; fi

need-twemproxy:
	@test -x /usr/sbin/nutcracker || { $(call apt,nutcracker); }

need-chromium:
	@command -v chromium >/dev/null || { $(call apt,--no-install-recommends chromium); }

need-java:
	@if [ -n "$(HAVE_JAVA)" ]; then :; \
	elif command -v apt-get >/dev/null; then $(call apt,default-jdk-headless maven); \
	else echo "install Maven and a JDK, version 17 or later" >&2; exit 1; fi

need-golangci:
	@"$(GOLANGCI)" version 2>/dev/null | grep -qF "version $(GOLANGCI_VERSION) " || \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
