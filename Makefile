# CMake does the building. These targets are the short ways to it.

JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
VENV ?= .venv
PREFIX ?= /usr/local

INSTALL = scripts/install-packages.sh
CXX_FILES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.cuh' '*.h')
# CMake would otherwise keep what it found for an earlier interpreter.
WITH_PYTHON = -U '_Python*' -DTHAW_PYTHON_MODULE=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python

.PHONY: thaw serve demo bench publish-bench test test-tensorflow lint lint-cxx lint-python format clean with-tests
.PHONY: bench-engines bench-generators bench-ops bench-serving bench-sessions bench-training bench-tuning
.PHONY: shipped install deb python wheel release test-package test-release
.NOTPARALLEL:

# With the server's module, where its libraries are installed.
thaw: build/build.ninja
	cmake --build build --parallel $(JOBS) --target thaw thaw_c thaw_serving

serve:
	@$(INSTALL) build serve
	@$(MAKE) --no-print-directory build/build.ninja
	cmake build
	@$(MAKE) --no-print-directory thaw

build/build.ninja:
	@cmake --preset release -DTHAW_TESTS=OFF || \
	  { echo "If a tool or a library is missing, run: $(INSTALL) build" >&2; exit 1; }

demo:
	@$(INSTALL) build
	@$(MAKE) --no-print-directory build/build.ninja
	cmake --build build --parallel $(JOBS) --target thaw
	build/thaw run demo/fashion.pb -i image=demo/ankle-boot.png --pixels 0..1 --labels demo/labels.txt

shipped: build/build.ninja
	cmake --build build --parallel $(JOBS) --target thaw_shipped

install: shipped
	cmake --install build --prefix $(PREFIX)

.PHONY: libtensorflow install-libtensorflow bench-libtensorflow

libtensorflow: build/build.ninja
	cmake --build build --parallel $(JOBS) --target tensorflow tensorflow_cc tensorflow_framework

install-libtensorflow: libtensorflow
	cmake --install build --prefix $(PREFIX) --component libtensorflow

bench-libtensorflow: thaw libtensorflow $(VENV)/installed
	@$(VENV)/bin/python -m bench.libtensorflow $(BENCH)

deb: shipped
	@$(INSTALL) deb
	scripts/make-deb.sh build build/dist

# Then: PYTHONPATH=build/python .venv/bin/python
python: build/build.ninja $(VENV)/installed
	cmake --preset release $(WITH_PYTHON)
	cmake --build build --parallel $(JOBS) --target thaw_python

wheel: python
	rm -f build/dist/*-linux_*.whl
	$(VENV)/bin/pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir build/dist \
	  --config-settings cmake.source-dir=python/prebuilt

# Wheels and archives for any x86-64 Linux with glibc 2.28, in build/dist. Debian's packages give their licences.
release:
	@$(INSTALL) build serve deb
	release/build.sh

test-release: release deb
	@$(INSTALL) release-test
	release/try.sh

test-package: wheel deb
	@$(INSTALL) package
	$(VENV)/bin/pip install --quiet --no-deps --upgrade --target build/unpacked build/dist/*-linux_*.whl
	PYTHONPATH=$(abspath build/unpacked) $(VENV)/bin/pytest tests/package

with-tests:
	@$(INSTALL) build serve test
	cmake --preset release -DTHAW_TESTS=ON

test: with-tests
	cmake --build build --parallel $(JOBS)
	ctest --test-dir build --parallel $(JOBS) --output-on-failure

test-tensorflow: serve libtensorflow $(VENV)/installed
	@$(INSTALL) clients
	PATH="$(abspath $(VENV))/bin:$$PATH" pytest tests/tensorflow tests/tflite

# ncnn's packages would bring OpenCV and PyTorch, which are not needed. Release 5 of transformers has no
# TensorFlow models.
build/bench-packages: | $(VENV)/installed
	$(VENV)/bin/pip install --quiet --no-deps --target $@ ncnn pnnx transformers==4.49.0 'tokenizers<0.22' \
	  'huggingface_hub<1' filelock fsspec regex safetensors tqdm

# pip has compiled the other engines' Python.
BENCH_PYTHON = PYTHONPATH=build/python:build/bench-packages $(VENV)/bin/python
bench-engines: thaw python build/bench-packages
	@$(VENV)/bin/python -m compileall -q build/python

publish-bench: bench-engines
	@$(BENCH_PYTHON) -m bench.publish $(BENCH)

# For example: make bench BENCH="vgg16 resnet50_v2@16 --against openvino --folder /data/nets"
bench: bench-engines
	@$(BENCH_PYTHON) -m bench.compare $(BENCH)

# For example: make bench-ops BENCH='Reduction.*int32'
bench-ops: python
	@$(BENCH_PYTHON) -m bench.ops $(BENCH)

bench-serving: serve bench-engines
	@$(INSTALL) clients
	@$(VENV)/bin/pip install --quiet --upgrade --target build/bench-servers fastapi 'uvicorn[standard]' orjson
	@$(BENCH_PYTHON) -m bench.serving $(BENCH)

bench-sessions: bench-engines
	@$(BENCH_PYTHON) -m bench.sessions $(BENCH)

.PHONY: bench-predict
bench-predict: thaw python
	@$(BENCH_PYTHON) -m bench.predict $(BENCH)

bench-generators: bench-engines
	@$(BENCH_PYTHON) -m bench.generators $(BENCH)

bench-training: thaw
	@$(INSTALL) python training-data
	build/thaw install-peers keras,tensorlayer,tflearn,pytorch --python $(PYTHON)
	$(PYTHON) -m bench.training all

bench-tuning: thaw build/bench-packages
	@$(INSTALL) training-data
	@$(BENCH_PYTHON) -m bench.tuning $(BENCH)

.PHONY: test-neon test-aarch64

test-neon:
	@$(INSTALL) build aarch64
	JOBS=$(JOBS) scripts/test-aarch64.sh kernels

test-aarch64:
	@$(INSTALL) build aarch64
	JOBS=$(JOBS) scripts/test-aarch64.sh

.PHONY: gpu-kit bench-cuda

gpu-kit: with-tests
	@$(INSTALL) gpu-kit
	cmake --build build --parallel $(JOBS) --target thaw thaw_c thaw_cuda devices_test cuda_test
	scripts/make-gpu-kit.sh build build/gpu-kit

# Needs a GPU, and a PYTHON with torch, tensorboard and onnxruntime.
bench-cuda: gpu-kit
	PYTHON=$(PYTHON) build/gpu-kit/run $(BENCH)

.PHONY: board synthesis bench-fpga test-hardware

board: with-tests
	cmake --build build --parallel $(JOBS) --target thaw-board

synthesis:
	@$(INSTALL) synthesis
	hardware/synthesise.sh

bench-fpga: board python
	@PYTHONPATH=build/python $(VENV)/bin/python -m bench.fpga_latency $(BENCH)

# The benchmark fails if an output differs from TensorFlow's.
test-hardware: BENCH = --calls 3
test-hardware: synthesis bench-fpga

.PHONY: test-sanitizers test-threads fuzz

# Unoptimised, the corpus, the longest sweeps and the kernels' lesser instruction sets would take too long.
SLOW_TESTS = *.ConstantOperands:*LongChain*:*/baseline$(shell grep -qw avx512f /proc/cpuinfo && echo ':*/avx2')
SANITIZED = autodiff cli core cpu devices formats host_ops import jit keras libtensorflow plugins predict safety serve session threads tools train
# AddressSanitizer holds on to freed memory.
MEASURES_MEMORY = Trainer.MemoryDoesNotGrowWithEpochs:Runs.DataMayBeLargerThanTheMemoryLimit
FUZZ ?= graph keras lambda tflite checkpoint value manifest idx fpga request
FUZZ_SECONDS ?= 600

# The sanitizers need addresses that newer kernels may give away at random. A container may not allow this.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

test-sanitizers:
	@$(INSTALL) build test sanitizers
	cmake --preset sanitize
	cmake --build build/sanitize --parallel $(JOBS) --target $(SANITIZED:%=%_test)
	GTEST_FILTER='-$(SLOW_TESTS):$(MEASURES_MEMORY)' \
	  ASAN_OPTIONS=detect_stack_use_after_return=0:malloc_context_size=5 \
	  $(FIXED_ADDRESSES) ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure \
	  --tests-regex "^($$(echo $(SANITIZED) | tr ' ' '|'))$$"

test-threads:
	@$(INSTALL) build test sanitizers
	cmake --preset threads
	cmake --build build/threads --parallel $(JOBS) --target threads_test serve_test
	$(FIXED_ADDRESSES) build/threads/threads_test
	$(FIXED_ADDRESSES) build/threads/serve_test

fuzz: build/fuzz/seeds/made build/fuzz/seeds/tflite/0.tflite
	@$(INSTALL) build sanitizers
	cmake --preset fuzz
	cmake --build build/fuzz --parallel $(JOBS) --target $(FUZZ:%=fuzz_%)
	printf '%s\n' $(FUZZ) | xargs -P $(JOBS) -I TARGET $(FIXED_ADDRESSES) fuzz/run.sh TARGET $(FUZZ_SECONDS)

build/fuzz/seeds/made: $(VENV)/installed fuzz/graph_seeds.py $(wildcard tests/tensorflow/*.py)
	THAW_SEEDS=$(@D)/graph PYTHONPATH=fuzz:tests/tensorflow $(VENV)/bin/pytest -q -p graph_seeds -m seed -k "not keras"
	touch $@

build/fuzz/seeds/tflite/0.tflite: $(VENV)/installed $(wildcard tests/tflite/*.py)
	$(VENV)/bin/python tests/tflite/write_cases.py $(@D)

lint: lint-python lint-cxx

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

lint-cxx: $(VENV)/installed
	@$(INSTALL) build serve test lint
	cmake --preset lint $(WITH_PYTHON)
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	@scripts/clang-tidy.sh build/lint $(JOBS) $(filter %.cc,$(CXX_FILES))

format: $(VENV)/installed
	@$(INSTALL) lint
	@clang-format-19 -i $(CXX_FILES)
	$(VENV)/bin/ruff format

$(VENV)/installed: requirements.txt
	@$(INSTALL) python
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement requirements.txt
	touch $@

clean:
	rm -rf build
