PYTHON ?= python3
BIN = .venv/bin
PYTEST = $(BIN)/python -m pytest -n 4 --dist worksteal

# Without bytecode files, every worker would compile the tests again in every run.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-slow test-all real-model mutate lint dev format constraints

test: lint
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: dev
	$(PYTEST) -m slow $(ARGS)

test-all: lint
	$(PYTEST) $(ARGS)

real-model: dev
	scripts/real-model.sh $(ARGS)

mutate: dev
	$(BIN)/python scripts/mutate.py $(ARGS)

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
	$(BIN)/python -m vercel_eval schema > schemas/spec.schema.json

constraints:
	uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate -o constraints.txt
