# Needs only Python 3.11+ and make. Everything is installed into .venv.
# The -js targets also need Node 20+. Browser tests are skipped without Chromium.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

SDKS := openai-agents,claude-agent,langgraph
TEST_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
HUGGING_FACE := huggingface-hub==2.8.0
AXE := axe-core@4.14.1
TYPESCRIPT := typescript@7.1.2

.PHONY: run generate bench test torture test-models lint sdks axe example-js test-js lint-js

# Installing talks on stderr, so that the gateway's ready line is the first on stdout.
run: .venv/installed-agents
	@exec $(BIN)/sessiongate serve $(ARGS)

# The tests of the SDK adapters are skipped until `make sdks` or `make lint` has installed the SDKs, and the
# tests of accessibility and of the React example until `make axe example-js` has installed their npm packages.
test: .venv/installed-test .venv/client
	$(BIN)/python -m pytest -n auto $(ARGS)

torture: .venv/installed-test
	TORTURE=1 $(BIN)/python -m pytest -n auto tests/torture $(ARGS)

# Needs `llama-server` and `ollama`, on the PATH or named by LLAMA_SERVER and OLLAMA.
test-models: .venv/installed-test .venv/model/downloaded
	TEST_MODEL=.venv/model $(BIN)/python -m pytest -n 2 --dist loadgroup tests/runners/test_real_servers.py $(ARGS)

lint: .venv/installed-lint .venv/sdks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the clients' typed methods and types, and docs/reference.md, from the methods in gateway/rpc.
generate: .venv/installed-lint
	$(BIN)/python -m codegen

bench: .venv/installed-postgres .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

sdks: .venv/sdks

axe: .venv/created
	npm install --prefix .venv/axe --no-package-lock --no-audit --no-fund $(AXE)

example-js: examples/ai-sdk/node_modules/.installed

# The client's tests start a real gateway.
test-js: .venv/installed-agents clients/js/node_modules/.installed
	cd clients/js && PATH="$(CURDIR)/$(BIN):$$PATH" npm test

lint-js: clients/js/node_modules/.installed
	npm exec --yes --package $(TYPESCRIPT) -- tsc --project tsconfig.json
	npm exec --yes --package $(TYPESCRIPT) -- tsc --project clients/js/tsconfig.json

clients/js/node_modules/.installed: clients/js/package.json
	cd clients/js && npm install --no-package-lock --no-audit --no-fund
	@mkdir -p $(@D) && touch $@

# npm copies the client into the example, and would not notice that it has changed.
examples/ai-sdk/node_modules/.installed: examples/ai-sdk/package.json $(wildcard clients/js/src/*.js clients/js/src/*/*.js)
	rm -rf $(@D)/sessiongate-client
	cd examples/ai-sdk && npm install --no-audit --no-fund
	@touch $@

.venv/created:
	@$(PYTHON) -c 'import sys; sys.exit("sessiongate needs Python 3.11 or newer: set PYTHON" if sys.version_info < (3, 11) else 0)'
	@$(PYTHON) -m venv .venv >&2
	@touch $@

.venv/client .venv/sdks: .venv/created clients/python/pyproject.toml constraints.txt
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt \
		--editable './clients/python$(if $(filter sdks,$(@F)),[$(SDKS)])' >&2
	@touch $@

.venv/model/downloaded: .venv/created
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt $(HUGGING_FACE) >&2
	$(BIN)/hf download $(TEST_MODEL) --include '*.json' --include model.safetensors --local-dir $(@D)
	@touch $@

# Installs the gateway with the extra of that name.
.venv/installed-%: .venv/created pyproject.toml constraints.txt
	@echo "Installing into .venv" >&2
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]' >&2
	@touch $@
