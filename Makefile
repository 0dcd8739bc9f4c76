# Needs Rust, Python 3.11, Node 20 and a C compiler, and installs the rest. PROFILE=debug builds faster.

PROFILE ?= release
PYTHON ?= python3
export MIDRUN_PROFILE := $(PROFILE)

BIN := .venv/bin
CARGO_PROFILE := --profile $(if $(filter debug,$(PROFILE)),dev,$(PROFILE))
KIT := $(BIN)/python tests/conformance
SUBJECTS := rust c python node
SCHEMA := cargo run --quiet --package midrun --features rpc --example schema

VENV := .venv/installed
NODE_MODULES := node_modules/.package-lock.json
PI := tests/pi/node_modules/.package-lock.json
BENCH_PEERS := build/bench-venv/installed

.NOTPARALLEL:
.PHONY: build build-rust demo generate format lint test test-core test-bindings test-conformance test-programs \
	test-packages test-real test-real-served system-tools dist bench stress clean

build: build-rust build-c $(VENV) $(NODE_MODULES)
	VIRTUAL_ENV="$(CURDIR)/.venv" $(BIN)/maturin develop --quiet --locked $(CARGO_PROFILE)
	npm run --silent build

build-rust:
	cargo build --locked $(CARGO_PROFILE) --workspace --exclude midrun-python --exclude midrun-example

include bindings-c/c.mk

demo: build
	$(BIN)/python examples/python/demo.py

generate: $(VENV) $(NODE_MODULES) generate-c
	$(SCHEMA) > schema/new.json && mv schema/new.json schema/midrun.schema.json
	$(BIN)/python bindings-python/generate_types.py --write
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
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	npx --yes pyright@1.1.414 --project bindings-python/tests/typed --pythonpath $(BIN)/python
	npm run --silent lint
	PATH="$$PATH:build/tools/bin" actionlint .github/workflows/*.yml

test: lint test-core test-bindings test-conformance test-programs test-packages

test-core:
	cargo test --locked --package midrun --package midrun-c
	$(SCHEMA) | diff schema/midrun.schema.json - || { echo "The schema is stale: run make generate"; exit 1; }

test-bindings: build test-c
	$(BIN)/pytest --quiet bindings-python/tests
	npm test

test-conformance: build
	for subject in $(SUBJECTS); do \
		$(KIT) check "tests/conformance/subject $$subject" && $(KIT) soak "tests/conformance/subject $$subject" || exit 1; \
	done

test-programs: build $(PI) system-tools
	$(BIN)/pytest --quiet tests/process tests/web tests/manual
	cd tests/pi && npm test

test-packages: dist
	$(BIN)/pytest --quiet tests/packages

test-real: build
	tests/real-model/with-server $(MAKE) --no-print-directory test-real-served

test-real-served: test-real-c
	$(BIN)/pytest --quiet tests/real-model/test_python.py
	node --test tests/real-model/node.test.js

dist: build
	rm -rf dist
	$(BIN)/maturin build --quiet --locked $(CARGO_PROFILE) --out dist
	$(BIN)/maturin sdist --out dist
	npm pack --silent --pack-destination dist
	cargo package --quiet --locked --allow-dirty --no-verify --package midrun
	cp target/package/midrun-*.crate dist

bench: build $(PI) $(BENCH_PEERS)
	$(BIN)/python tests/bench/run.py $(BENCH_FLAGS)

stress: export MIDRUN_STRESS := 1
stress: build $(PI) system-tools stress-c
	for subject in $(SUBJECTS); do $(KIT) soak "tests/conformance/subject $$subject" --rounds 115 || exit 1; done
	cargo test --locked --package midrun --package midrun-c
	$(BIN)/pytest --quiet --timeout 1800 bindings-python/tests
	$(BIN)/pytest --quiet --timeout 1800 tests/process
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

$(PI): tests/pi/package-lock.json
	cd tests/pi && npm ci --no-audit --no-fund
