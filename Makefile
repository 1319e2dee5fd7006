# Every target sets up what it needs in a virtual environment of its own.
PYTHON ?= $(firstword $(foreach name,python3 python3.12 python3.11 python3.10,$(shell \
  $(name) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null && echo $(name))))
VENV ?= .venv
# The release that is tested. pyproject.toml also admits newer ones.
PINS ?= mindspore==2.10.0
BIN := $(VENV)/bin
NATIVE_SOURCES = $(shell find op_impl tiling tests samples ms_custom_ops/runtime -name '*.h' -o -name '*.cpp')

.PHONY: demo test test-jobs test-slow test-asan test-tsan test-neon test-install test-release test-ascend test-oldest \
  test-ecosystem bench lint build

demo: build
	$(BIN)/python samples/train_llama.py $(ARGS)

# A run ends in its failures and its counts.
export PYTEST_ADDOPTS := --quiet -rfE --disable-warnings $(PYTEST_ADDOPTS)

# Processes for a suite. With 0 it runs in pytest's own, for when several targets run at once.
WORKERS ?= 2
PYTEST = $(BIN)/python -m pytest -n $(WORKERS) --dist loadfile

# Whole programs and training runs, which spend their time compiling.
JOBS := tests/samples tests/training tests/test_command_line.py tests/test_process.py

test: $(VENV)/.dev build
	$(PYTEST) $(JOBS:%=--ignore=%) $(ARGS)

test-jobs: $(VENV)/.dev build
	$(PYTEST) $(JOBS) $(ARGS)

test-slow: $(VENV)/.dev build
	$(BIN)/python -m pytest -m slow $(ARGS)

INSTALLS ?= wheel or sdist or git_url

test-install: $(VENV)/.dev build
	$(BIN)/python -m pytest -m install tests/test_install.py -k '$(INSTALLS)' $(ARGS)

# What the earlier releases stored and accepted, against this tree. Needs the git history.
test-release: $(VENV)/.dev build
	$(BIN)/python -m pytest -m release tests/release $(ARGS)

# The ascend backend through MindSpore's Ascend plugin, over a stand-in for CANN; see docs/npu.md.
# $(call on_stand_in,environment,pytest arguments)
define on_stand_in
	$(1)/bin/python -m tests.ascend.stand_in build/stand-in$(notdir $(1))
	. build/stand-in$(notdir $(1))/cann/set_env.sh && $(1)/bin/python -m pytest $(2)
endef

# A graph refuses bad input before it has a backend, and the main suite tries the reference.
ON_STAND_IN := not reference and not (test_errors.py and test_bad_input and graph)
ON_OLDEST_STAND_IN := $(patsubst %,tests/%.py,ascend/test_launch ascend/test_views ascend/test_attention ops/test_adam_w) \
  -k 'test_launch.py or test_views.py or (two_clipped and ascend) or (values_and_gradients and close) \
  or (positions_become and 7-3) or (cache_is_written and None)'

test-ascend: $(VENV)/.dev .venv-oldest/.ready build
	$(call on_stand_in,$(VENV),-n $(WORKERS) --dist loadgroup tests/ascend tests/ops -k '$(ON_STAND_IN)' $(ARGS))
	$(call on_stand_in,.venv-oldest,$(ON_OLDEST_STAND_IN))

# The tests of how MindSpore calls us, on the oldest one that pyproject.toml admits.
FACING := tests/ops tests/test_import.py tests/test_storage.py tests/test_backends.py tests/layers/test_gates.py \
  tests/llama/test_batches.py tests/llama/test_checkpoint.py tests/training/test_capture.py \
  tests/training/test_amp.py tests/ascendc/test_operator.py
# These vary what our kernels get, but not how MindSpore gets to them.
NOT_FACING := emulator or reference or test_rope_forms.py or unusual_shapes or test_other_graphs or non_finite \
  or (test_amp.py and test_the_model and not auto-None)

test-oldest: .venv-oldest/.ready build
	.venv-oldest/bin/python -m pytest -n $(WORKERS) --dist loadfile $(FACING) -k 'not ($(NOT_FACING))' $(ARGS)

# Makes an environment that borrows every package that it does not install itself.
PACKAGES = "$$($(1)/bin/python -c 'import site; print(site.getsitepackages()[0])')"
define borrowing_environment
	$(BIN)/python -m venv --clear $(@D)
	printf 'import site; site.addsitedir("%s")\n' $(call PACKAGES,$(VENV)) > $(call PACKAGES,$(@D))/borrowed.pth
endef

.venv-oldest/.ready: $(VENV)/.dev
	$(borrowing_environment)
	$(@D)/bin/python -m pip install --quiet mindspore==2.7.1
	touch $@

# mindone and mindformers need an older transformers, which need not load PyTorch, and an older huggingface_hub,
# which lacks the pytest plugin that the borrowed one announces.
MINDFORMERS := 2.0.0 2.1.0
test-ecosystem: export USE_TORCH = 0
test-ecosystem: export PYTEST_DISABLE_PLUGIN_AUTOLOAD = 1
test-ecosystem: .venv-ecosystem/.ready build
	.venv-ecosystem/bin/python -m pytest tests/ecosystem/test_mindone.py $(ARGS)
	.venv-ecosystem/bin/python -m tests.ascend.stand_in build/stand-in.venv-ecosystem
	. build/stand-in.venv-ecosystem/cann/set_env.sh && for release in $(MINDFORMERS); do \
	  PYTHONPATH="$$PYTHONPATH:$(CURDIR)/tests/ecosystem/placeholders:$(CURDIR)/.venv-ecosystem/mindformers-$$release" \
	  .venv-ecosystem/bin/python -m pytest tests/ecosystem/test_mindformers*.py $(ARGS) || exit; done

.venv-ecosystem/.ready: tests/ecosystem/requirements.txt $(VENV)/.dev
	$(borrowing_environment)
	$(@D)/bin/python -m pip install --quiet --no-compile --no-warn-conflicts --requirement $<
	$(@D)/bin/python -m pip install --quiet --no-compile --no-deps mindone==0.5.0
	for release in $(MINDFORMERS); do $(@D)/bin/python -m pip install --quiet --no-compile --no-deps \
	  --target $(@D)/mindformers-$$release mindformers==$$release || exit; done
	touch $@

bench: $(VENV)/.dev build
	$(BIN)/ms-custom-ops bench --output build/bench $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

# Eager calls also work without their module, so its failure stops nothing.
build: $(VENV)/.base
	$(BIN)/python setup.py --quiet build_ext --inplace
	-GLOG_v=3 $(BIN)/python -m ms_custom_ops.backends.eager_build

$(BIN)/python:
	$(if $(PYTHON),,$(error found no Python 3.10 to 3.12; name one with PYTHON=...))
	$(PYTHON) -m venv $(VENV)

# Without build isolation the compiled objects stay in build/, and `make build` finds them fresh.
$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'setuptools>=77'
	$(BIN)/python setup.py --quiet build_ext --inplace
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable '.[samples]' $(PINS)
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable '.[dev]'
	touch $@

# tests/kernels on another build of the libraries: $(call on_build,compiler,flags,launcher,pytest arguments)
define on_build
	CXX='$(1)' CXXFLAGS='$(2)' $(BIN)/python setup.py --quiet build_ext --build-lib build/$@
	$(1) -std=c++17 -O1 -pthread $(2) tests/kernels/runner.cpp -ldl -o build/$@/runner
	MCO_TEST_RUNNER='$(3) "$(CURDIR)/build/$@/runner" "$(CURDIR)/build/$@/ms_custom_ops/_native"' \
	  $(BIN)/python -m pytest --exitfirst --capture=sys -n $(WORKERS) $(4)
endef

# The SIMD files keep their own -O3. These flags cut the time to compile them by two thirds, and drop no check.
QUICK := -g1 -fno-unswitch-loops -fno-tree-vectorize -fno-tree-pre -fno-gcse -fno-expensive-optimizations
ASAN := -O1 $(QUICK) -fsanitize=address,undefined -fno-sanitize-recover=all --param=asan-instrumentation-with-call-threshold=0

# Instrumentation makes GCC warn of faults that are not there, so here warnings are no errors.
test-asan test-tsan: export MS_CUSTOM_OPS_WERROR = 0

test-asan: $(VENV)/.dev build
	$(call on_build,$(CXX),$(ASAN),,tests/kernels)

# ThreadSanitizer cannot start under the widest address randomisation of recent kernels.
test-tsan: $(VENV)/.dev build
	$(call on_build,$(CXX),-Og $(QUICK) -fsanitize=thread,env TSAN_OPTIONS=halt_on_error=1 setarch -R,tests/kernels -k callers)

# Needs Debian's g++-aarch64-linux-gnu and qemu-user. The emulator has no code of its own for Arm, so it is only built.
# Its baseline is the portable code that every other target runs, so that gets only the edges of the number formats.
test-neon: ON_ARM = not streamed and (test_numerics.py or not baseline)
test-neon: export MCO_TEST_BACKENDS = cpu
test-neon: export MCO_TEST_ISAS = baseline neon
test-neon: $(VENV)/.dev build
	$(call on_build,aarch64-linux-gnu-g++,-O0,qemu-aarch64 -L /usr/aarch64-linux-gnu,tests/kernels -k '$(ON_ARM)')
