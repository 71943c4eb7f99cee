#!/bin/sh
# Install sysmill, at its pinned versions and with Beam's gcp extra, for the `python` on PATH.
set -eu
cd "$(dirname "$0")/../.."
python -m pip install --quiet --no-cache-dir -c constraints.txt uv
python -m uv pip install --quiet --compile-bytecode --python "$(command -v python)" \
    -c constraints.txt '.[gcp]'
sysmill --version
