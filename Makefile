PYTHON ?= python3
BIN = .venv/bin

.PHONY: test lint dev format constraints

test: lint
	$(BIN)/python -m pytest -n 4 --dist worksteal $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-logo

dev:
	@$(PYTHON) scripts/bootstrap.py dev

format: dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

constraints:
	uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate -o constraints.txt
