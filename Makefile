# Every target sets up what it needs. Pass flags with ARGS, as in: make run ARGS=--enforce
BIN := .venv/bin
UV := .tools/bin/uv
# Or the first start spends seconds compiling the dependencies.
export UV_COMPILE_BYTECODE := 1

.PHONY: setup extras run demo test test-agents lint bench fuzz lock pin

setup: .venv/.synced

# The heavy packages: several gigabytes, most of it torch.
extras: setup
	$(UV) sync --quiet --frozen --inexact --all-extras --python $(BIN)/python

run: setup
	@$(BIN)/scoregate run $(ARGS)

demo: setup
	@$(BIN)/scoregate demo $(ARGS)

# Each file runs whole in one process, so its fixtures start once. ARGS=-n0 uses a single process.
test: setup
	@$(BIN)/python -m compileall -q gateway  # Once, for all the processes that tests start.
	$(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder $(ARGS)

# Real coding agents, which the tests install under .tools/agents. ARGS="-k codex" picks one.
test-agents: setup $(UV)
	$(BIN)/pytest tests/agents --numprocesses 2 $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

# atheris stays out of .venv and the lock file: it has no build for some platforms.
fuzz: setup
	$(UV) pip install --quiet --python $(BIN)/python --target .tools/atheris atheris
	PYTHONPATH=.tools/atheris $(BIN)/python -m fuzz $(ARGS)

pin: setup
	$(BIN)/python -m scripts.pin_release $(REVISION)

lock: $(UV)
	$(UV) lock --python .tools/bin/python

# uv comes from PyPI into its own environment, so the machine needs only a Python.
$(UV):
	python="$$(scripts/find-python)" && "$$python" -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
ifeq ($(shell uname),Linux)
	$(UV) sync --quiet --frozen --inexact --python "$$(scripts/find-python)"
else
	test -d .venv || $(UV) venv --quiet --python "$$(scripts/find-python)"
	$(UV) pip install --quiet --python $(BIN)/python --editable . --group dev
endif
	$(BIN)/python -m compileall -q gateway
	@touch $@
