# OpenCC, SimSIMD and StringZilla have no builds for a later Python yet.
PYTHON ?= $(firstword $(shell command -v python$$(cat .python-version)) python3)
BIN := .venv/bin
TYPED := .venv/typed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo bench browser docs test test-unit lint

setup: .venv/installed

# uv installs in a minute what takes pip six. It reads none of pip's settings, so pip's mirror is passed on.
# Bytecode is compiled now: where Python may not write it later, every start would be several times slower.
.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "t2f needs Python 3.14; try make PYTHON=path/to/python3.14")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	index="$${PIP_INDEX_URL:-$$($(BIN)/python -m pip config get global.index-url 2>/dev/null)}"; \
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode $${index:+--default-index "$$index"} \
		--constraints constraints.txt --editable '.[test]'
	cp flows/dvc/t2f-dvc.pth .venv/lib/python3*/site-packages/
	touch $@

# A source archive has no .git, which DVC must be told.
demo: setup
	test -e .git || $(BIN)/dvc config --local core.no_scm true
	$(BIN)/t2f run

# ARGS names the inputs and the other implementations' directories: see docs/speed.md.
bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

# The page's tests skip without Chromium and Firefox. This installs Debian's, and a Chinese font, where they are missing.
browser:
	@missing=; \
	command -v chromium >/dev/null || command -v chromium-browser >/dev/null || missing=chromium; \
	command -v firefox-esr >/dev/null || command -v firefox >/dev/null || missing="$$missing firefox-esr"; \
	fc-list :lang=zh 2>/dev/null | grep -q . || missing="$$missing fontconfig fonts-wqy-microhei"; \
	test -n "$$missing" || exit 0; \
	command -v apt-get >/dev/null || { echo "No apt-get here; please install: $$missing" >&2; exit 1; }; \
	apt="env DEBIAN_FRONTEND=noninteractive apt-get -qq"; test "$$(id -u)" = 0 || apt="sudo $$apt"; \
	$$apt update && $$apt install --yes --no-install-recommends $$missing

docs: setup
	$(BIN)/python docs/generate_parameters.py

test: lint
	$(PYTEST)

test-unit: setup
	$(PYTEST) tests/unit

# mypy names a package after its directory, so `tasks` and `flows` are linked under their installed names.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	mkdir -p $(TYPED)
	ln -sfn ../../tasks $(TYPED)/t2f_tasks
	ln -sfn ../../flows $(TYPED)/t2f_flows
	$(BIN)/mypy benchmarks t2f_core $(TYPED)/t2f_tasks $(TYPED)/t2f_flows
