#!/usr/bin/env bash
# The checks that need a GPU: agreement with the CPU, then the race against JAX.
set -euo pipefail
cd "$(dirname "$0")/.."

python -m venv .venv
.venv/bin/pip install -q -e ".[test,bench]" "jax[cuda12]"
.venv/bin/python -c "from fastq.engine.device import find_device; find_device('cuda')"
.venv/bin/pytest -n 0 tests/test_cuda.py
# JAX would otherwise take most of the card for itself.
XLA_PYTHON_CLIENT_PREALLOCATE=false .venv/bin/python -m bench gpu
