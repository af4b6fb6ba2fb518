PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The suites run two at a time, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2

.PHONY: demo test conformance lowest bench generate extension

demo: $(VENV)/.installed
	$(BIN)/convspec check examples/digits.yaml
	$(BIN)/convspec summary examples/digits.yaml
	$(BIN)/convspec compile examples/digits.yaml -o digits.onnx
	$(BIN)/convspec verify examples/digits.yaml --onnx digits.onnx
	$(BIN)/convspec run digits.onnx examples/digit.png

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not slow"

conformance: $(VENV)/.installed-conformance $(VENV)/runtimes/.installed
	$(PYTEST) -m slow
	$(PYTEST) tests/conformance

lowest: $(VENV)/.installed-dev
	rm -rf $(VENV)/lowest
	$(BIN)/pip install -q --target $(VENV)/lowest $$($(BIN)/python tools/lowest.py)
	PYTHONPATH=$(abspath $(VENV))/lowest PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PYTEST) -p xdist.plugin

bench: $(VENV)/.installed-conformance
	$(BIN)/python -m benchmarks $(TABLES) $(if $(PHOTOS),--photos $(PHOTOS))

generate: $(VENV)/.installed
	$(BIN)/python -m tools.generate

extension:
	cd editors/vscode && npm install --no-audit --no-fund && npm run package

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install -q -e ".[$*]"
	touch $@

# Other runtimes, for tests/conformance/runtimes. The two versions of OpenCV need a folder each.
$(VENV)/runtimes/.installed: | $(VENV)/.installed
	npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts --no-audit --no-fund "onnxruntime-web@^1.31"
	$(BIN)/pip install -q --no-deps --upgrade --target $(@D)/opencv4 "opencv-python-headless>=4.14,<5"
	$(BIN)/pip install -q --no-deps --upgrade --target $(@D)/opencv5 "opencv-python-headless>=5.1,<6"
	touch $@
