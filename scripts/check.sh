#!/usr/bin/env bash
# Every linter, formatter and type checker. All of them run, so that one pass shows all there is to mend.
# With --fix, the formatters rewrite the files.
set -uo pipefail

files() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp < <(files '*.cpp' '*.hpp' '*.h' '*.c')
mapfile -t typed_python < <(files '*.py' ':!test/')

if [[ ${1:-} == --fix ]]; then
  prettier --write --log-level warn .
  clang-format-14 -i "${cpp[@]}"
  ruff format --quiet
  exit
fi

failed=()
check() {
  echo "$1"
  "${@:2}" || failed+=("$1")
}

# One at a time, since scripts in different folders may share a name.
mypy_each() {
  local file status=0
  for file; do mypy --python-executable "$TORCH_DISTRIBUTOR_TEST_PYTHON" --no-error-summary "$file" || status=1; done
  return $status
}

check oxlint npm run --silent lint
check tsc tsc --project tsconfig.check.json
check "generated operators" tsx scripts/operators/generate.ts --check
check prettier prettier --check --log-level warn .
check clang-format clang-format-14 --dry-run --Werror "${cpp[@]}"
check "ruff check" ruff check --quiet
check "ruff format" ruff format --check --quiet
check mypy mypy_each "${typed_python[@]}"

if ((${#failed[@]} > 0)); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
