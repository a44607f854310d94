# docs/development.md explains each target.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 30s
BENCH ?= Peers
FLAGS ?=

TAGS := integration,chaos,bench,browser,release
RELEASE = taplake-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)
SCRIPTS := .ci/run .ci/tools .ci/web-tools deploy/services
C_SOURCES = $(shell find pipeline -name '*.c')

# What the tests' Java programs compile against.
JAVA_APIS := org.apache.flink:flink-table-api-java:2.1.1 org.apache.spark:spark-sql-api_2.13:4.1.4 \
	org.apache.iceberg:iceberg-core:1.12.0 org.apache.iceberg:iceberg-core:1.12.0:tests org.eclipse.jetty.ee10:jetty-ee10-servlet:12.0.16

# The packages that hand buffers from one goroutine to another. None of their tests links DuckDB or bleve.
CONCURRENT := pipeline/kafka/... pipeline/runtime/worker pipeline/data/batch pipeline/data/compress/... \
	sinks/objects sinks/parquet sinks/iceberg sinks/keyindex stages/check/... stages/merge/...
# Most tests of the shard and of rebuilds are of rules, on one goroutine. These drive the rest.
CONCURRENT_TESTS := TuningsAndRestarts|EachStorageCall|UnchangedValuesAreRead|RebuildsAmongRandom|AnotherWorker|TapsThatSplit|ANewFieldGets|WhileTheRegistry

# The packages that have a test file under the build tag $(1).
tagged = $(sort $(dir $(shell grep -rlE --include='*_test.go' '^//go:build .*$(1)' .)))

.PHONY: build demo test race nocgo integration browser lint chaos chaos-short bench fuzz dist dist-test release-test clean

build:
	go build -o bin/taplake ./cmd/taplake

demo: build
	bin/taplake demo

test:
	go test -timeout 20m ./...

race:
	go test -race -short -timeout 20m $(addprefix ./,$(CONCURRENT)) $(FLAGS)
	go test -race -short -timeout 20m -run '$(CONCURRENT_TESTS)' ./sinks/shard ./stages/rebuild $(FLAGS)

nocgo: export CGO_ENABLED = 0
nocgo:
	go build -o /dev/null ./cmd/taplake
	go test ./pipeline/data/compress

integration:
	.ci/tools deploy/services run go test -tags integration -count=1 -p 1 -timeout 40m $(call tagged,integration) $(FLAGS)

browser:
	go test -tags browser -count=1 ./test/browser $(FLAGS)

# golangci-lint's cache holds absolute paths, and gives false findings in a second clone.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	go vet -tags $(TAGS) ./...
	.ci/tools golangci-lint run ./...
	$(CC) -fsyntax-only -Wall -Wextra -Werror $(C_SOURCES)
	.ci/tools cppcheck -q --enable=warning,performance,portability --check-level=exhaustive --error-exitcode=1 $(C_SOURCES)
	.ci/tools shellcheck $(SCRIPTS)
	.ci/web-tools tsc -p api/console
	cd api/console && ../../.ci/web-tools biome ci --error-on-warnings .
	.ci/tools ruff check --no-cache .
	.ci/tools mypy .
	javac -Xlint:all,-path,-classfile -Werror -d "$$(mktemp -d)" $$(find test -name '*.java') \
		-cp "$$(deploy/services classpath lint $(JAVA_APIS))"

chaos:
	go test -tags chaos -count=1 -v -timeout 2h ./test/chaos $(FLAGS)

chaos-short:
	go test -tags chaos -count=1 -v -timeout 15m ./test/chaos -short $(FLAGS)

bench:
	go test -tags bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./test/bench $(FLAGS)

fuzz:
	grep -roE --include='*_test.go' '^func Fuzz\w+' . | while IFS=: read -r file target; do \
		go test -run '^$$' -fuzz "^$${target#func }$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit; \
	done

dist:
	rm -rf dist/$(RELEASE)
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o dist/$(RELEASE)/taplake ./cmd/taplake
	cp -r $(wildcard README.md CHANGELOG.md docs examples) dist/$(RELEASE)
	tar -C dist --owner=0 --group=0 -czf dist/$(RELEASE).tar.gz $(RELEASE)
	cd dist && sha256sum $(RELEASE).tar.gz >$(RELEASE).tar.gz.sha256

dist-test: dist
	go test -tags release -count=1 ./test/release -archive $(CURDIR)/dist/$(RELEASE).tar.gz

# These compile everything again in another way, or run for long, so .ci/run has no time for them.
release-test: race nocgo dist-test chaos

clean:
	rm -rf bin dist
