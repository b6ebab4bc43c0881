#!/bin/sh
# Usage, from the checkout: install.sh PYTHON SOURCE...
# Installs each wheel, sdist or URL in a new environment, and runs the README's example there.
set -eu
unset PYTHONPATH
python=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' README.md >"$scratch/example.py"

for source; do
    echo "Installing $source"
    "$python" -m venv --clear "$scratch/venv"
    # Without a cache, so that pip cannot reuse a wheel that it built from an earlier sdist.
    "$scratch/venv/bin/pip" install --quiet --no-cache-dir "$source" vega_datasets
    (
        cd "$scratch"
        venv/bin/python example.py >summary.txt
        grep "^Rows:" summary.txt
        rm ./*.png # which fails if the example drew nothing
    )
done
