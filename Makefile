# Needs Rust, Python 3.11, Node 20 and a C compiler, and installs the rest. PROFILE=debug builds faster.

PROFILE ?= release
PYTHON ?= python3
export MIDRUN_PROFILE := $(PROFILE)
# Cargo reads this in place of MAKEFLAGS, and so keeps its own number of jobs.
export CARGO_MAKEFLAGS :=

BIN := .venv/bin
CARGO_PROFILE := --profile $(if $(filter debug,$(PROFILE)),dev,$(PROFILE))
KIT := $(BIN)/python tests/conformance
SUBJECTS := rust c python node
CONFORMANCE := $(SUBJECTS:%=test-conformance-%)
PORTABLY := packaging/glibc/with
PACK := PATH="$(CURDIR)/$(BIN):$$PATH" packaging

VENV := .venv/installed
NODE_MODULES := node_modules/.package-lock.json
PI := tests/pi/node_modules/.package-lock.json
BENCH_PEERS := build/bench-venv/installed
BENCH_AI_SDK := tests/bench/ai-sdk/node_modules/.package-lock.json

.PHONY: build build-rust demo generate format lint check-platforms test test-tools test-core test-bindings \
	test-python test-node test-conformance $(CONFORMANCE) test-programs test-store test-packages test-source-packages test-real \
	test-real-served system-tools dist bench hot-code stress clean

build: build-rust build-c $(VENV) $(NODE_MODULES)
	VIRTUAL_ENV="$(CURDIR)/.venv" $(PORTABLY) $(BIN)/maturin develop --quiet --locked $(CARGO_PROFILE)
	npm run --silent build

build-rust:
	$(PORTABLY) cargo build --locked $(CARGO_PROFILE) --workspace --exclude midrun-python --exclude midrun-example

include bindings-c/c.mk
$(C_SHARED) $(C_STATIC): build-rust ;

# Before a `make build`, the demo gets an unoptimized package of its own, which is ready much sooner.
ifeq ($(wildcard bindings-python/python/midrun/*.so),)
demo:
	@echo "Building the Python package for the demo, which takes a minute or two the first time"
	$(PYTHON) -m venv build/demo
	MATURIN_PEP517_ARGS="--locked --profile dev" build/demo/bin/pip install --quiet --disable-pip-version-check .
	build/demo/bin/python examples/python/demo.py
else
demo: build
	$(BIN)/python examples/python/demo.py
endif

generate: $(VENV) $(NODE_MODULES) generate-c
	cargo run --quiet --package midrun --features rpc --example schema > schema/new.json && mv schema/new.json schema/midrun.schema.json
	$(BIN)/python bindings-python/generate_types.py --write
	$(BIN)/python bindings-python/generate_handle.py --write
	npm run --silent generate

format: $(VENV) $(NODE_MODULES)
	cargo fmt --all
	cargo fmt --manifest-path tests/fuzz/Cargo.toml
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	npm run --silent format

lint: $(VENV) $(NODE_MODULES) system-tools
	cargo fmt --all --check
	cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
	nice cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	npx --yes pyright@1.1.414 --project bindings-python/tests/typed --pythonpath $(BIN)/python
	npm run --silent lint
	PATH="$$PATH:build/tools/bin" actionlint .github/workflows/*.yml

check-platforms:
	tests/check-platforms

# Downloads and unoptimized builds run beside the optimized one. The groups mostly wait, and the longest comes first.
test:
	$(MAKE) --jobs=3 --keep-going --output-sync=recurse dist test-tools lint test-core \
		test-source-packages test-programs test-store test-bindings test-conformance $(MORE_TESTS) test-packages

test-tools: $(VENV) $(NODE_MODULES) $(PI) system-tools

test-core:
	nice cargo test --locked --package midrun --package midrun-c --no-run
	cargo test --locked --package midrun --package midrun-c --no-fail-fast
	target/debug/examples/schema | diff schema/midrun.schema.json - || { echo "The schema is stale: run make generate"; exit 1; }

test-bindings: test-python test-node test-c

test-python: build
	$(BIN)/pytest --quiet bindings-python/tests

test-node: build
	npm test

test-conformance: $(CONFORMANCE)

$(CONFORMANCE): test-conformance-%: build
	$(KIT) check "tests/conformance/subject $*"
	$(KIT) soak "tests/conformance/subject $*"

test-programs: build $(PI) system-tools
	$(BIN)/pytest --quiet tests/process tests/web tests/manual
	cd tests/pi && npm test

test-store: build system-tools
	$(BIN)/pytest --quiet tests/store

test-packages: dist
	$(BIN)/pytest --quiet tests/packages/test_binaries.py

test-source-packages: dist
	nice $(BIN)/pytest --quiet tests/packages/test_sources.py

test-real: build
	tests/real-model/with-server $(MAKE) --no-print-directory test-real-served

test-real-served: test-real-c
	$(BIN)/pytest --quiet tests/real-model/test_python.py
	node --test tests/real-model/node.test.js

dist: build
	rm -rf dist
	$(PACK)/binaries
	$(PACK)/npm
	$(PACK)/sources

bench: build system-tools $(PI) $(BENCH_PEERS) $(BENCH_AI_SDK)
	$(BIN)/python tests/bench/run.py $(BENCH_FLAGS)

hot-code: build system-tools $(PI)
	$(BIN)/python tests/bench/hot_code.py

stress: export MIDRUN_STRESS := 1
stress: build $(PI) system-tools stress-c
	for subject in $(SUBJECTS); do $(KIT) soak "tests/conformance/subject $$subject" --rounds 115 || exit 1; done
	cargo test --locked --package midrun --package midrun-c
	$(BIN)/pytest --quiet --timeout 1800 bindings-python/tests
	$(BIN)/pytest --quiet --timeout 1800 tests/process
	$(BIN)/pytest --quiet --capture=no tests/store/test_stress.py
	npm test
	tests/fuzz/run 600

clean:
	rm -rf target build dist .venv node_modules tests/pi/node_modules bindings-node/*.node bindings-node/index.js \
		bindings-python/python/midrun/*.so

system-tools:
	tests/install-tools

$(VENV): requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(BENCH_PEERS): tests/bench/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NODE_MODULES): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

$(PI) $(BENCH_AI_SDK): %/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
