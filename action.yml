name: asynclint
description: Check asynchronous global-to-LDS transfers in AMD GPU kernels, in MLIR, LLVM IR or assembly, with no GPU.
branding:
  icon: cpu
  color: red

inputs:
  paths:
    description: Files, folders or pass logs to check, one per line.
    default: .
  chipset:
    description: Chipsets to check for, with commas. By default, what each file names.
    default: ""
  format:
    description: github (annotations), sarif, json, gitlab, concise or text.
    default: github
  output:
    description: A file for the report. By default it goes to the log.
    default: ""
  fail-on:
    description: The lowest level that fails the step (error, warning, note or never).
    default: warning
  require-transfers:
    description: Whether the step fails if no transfer was checked (true or false).
    default: "false"
  args:
    description: Further options for `asynclint check`, split at white space.
    default: ""
  python-version:
    description: The Python that runs asynclint. The job's own Python is left as it is.
    default: "3.14"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install asynclint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/asynclint"
        "$RUNNER_TEMP/asynclint/bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      # Inputs go through the environment, so that no file name can become shell code.
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_CHIPSET: ${{ inputs.chipset }}
        INPUT_FORMAT: ${{ inputs.format }}
        INPUT_OUTPUT: ${{ inputs.output }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_REQUIRE_TRANSFERS: ${{ inputs.require-transfers }}
        INPUT_ARGS: ${{ inputs.args }}
      run: |
        read -r -a arguments <<< "${INPUT_ARGS//$'\n'/ }"
        arguments+=("--format=$INPUT_FORMAT" "--fail-on=$INPUT_FAIL_ON")
        if [ -n "$INPUT_CHIPSET" ]; then arguments+=("--chipset=$INPUT_CHIPSET"); fi
        if [ -n "$INPUT_OUTPUT" ]; then arguments+=("--output=$INPUT_OUTPUT"); fi
        case "$INPUT_REQUIRE_TRANSFERS" in
          true | True | TRUE) arguments+=(--require-transfers) ;;
          false | False | FALSE | "") ;;
          *) echo "asynclint: error: require-transfers must be true or false" >&2; exit 2 ;;
        esac
        arguments+=(--)
        while IFS= read -r path; do
          if [ -n "$path" ]; then arguments+=("$path"); fi
        done <<< "$INPUT_PATHS"
        "$RUNNER_TEMP/asynclint/bin/asynclint" check "${arguments[@]}"
