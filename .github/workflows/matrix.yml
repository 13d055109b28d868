# Generated. To change it, run this again:
# archmatrix ci github --workflow '--install=.[example]'
name: matrix
'on':
  push:
    branches:
      - main
  pull_request: {}
  workflow_dispatch: {}
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow_ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
defaults:
  run:
    shell: bash
jobs:
  plan:
    runs-on:
      - ubuntu-24.04
    outputs:
      shard: ${{ steps.plan.outputs.shard }}
      build: ${{ steps.plan.outputs.build }}
      floor: ${{ steps.plan.outputs.floor }}
      test: ${{ steps.plan.outputs.test }}
      simulate: ${{ steps.plan.outputs.simulate }}
      wheel: ${{ steps.plan.outputs.wheel }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Read the matrix
        id: plan
        run: archmatrix ci github --outputs >> "$GITHUB_OUTPUT"
  shard:
    name: ${{ matrix.name || 'shard' }}
    needs:
      - plan
    if: needs.plan.outputs.shard != ''
    runs-on:
      - ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.shard) }}
    env:
      SESSION: ${{ matrix.session }}
      KEY: ${{ matrix.key }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Set up the caches
        run: |-
          command -v ccache || { sudo -n apt-get update -q && sudo -n apt-get install -qy ccache; } || echo 'Building without ccache.'
          echo "ARCHMATRIX_CACHE=$RUNNER_TEMP/archmatrix" >> "$GITHUB_ENV"
          echo "CCACHE_DIR=$RUNNER_TEMP/ccache" >> "$GITHUB_ENV"
      - name: Cache toolchains
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/archmatrix/toolchains
          key: toolchains-${{ runner.arch }}-${{ matrix.toolchain }}
      - name: Restore compiled code
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ccache-${{ runner.arch }}-${{ matrix.key }}@
      - name: Note the time
        run: mkdir -p build/_ci "$CCACHE_DIR" && touch build/_ci/started
      - name: Run the session
        timeout-minutes: 340
        run: |-
          read -ra sessions <<< "$SESSION"
          nox -s "${sessions[@]}" -- --shard="$SHARD"
      - name: Save compiled code
        if: always()
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
      - name: Pack the results
        if: ${{ !cancelled() }}
        run: (cd "$CCACHE_DIR" && find . -type f -newer "$OLDPWD/build/_ci/started" | tar -cf - -T -) > "build/_ci/compiled-$KEY.tar"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: compiled-${{ matrix.key }}
          path: build/_ci/compiled-${{ matrix.key }}.tar
          overwrite: true
  build:
    name: ${{ matrix.name || 'build' }}
    needs:
      - plan
      - shard
    if: ${{ !cancelled() && needs.plan.outputs.build != '' }}
    runs-on:
      - ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.build) }}
    env:
      SESSION: ${{ matrix.session }}
      KEY: ${{ matrix.key }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Set up the caches
        run: |-
          command -v ccache || { sudo -n apt-get update -q && sudo -n apt-get install -qy ccache; } || echo 'Building without ccache.'
          echo "ARCHMATRIX_CACHE=$RUNNER_TEMP/archmatrix" >> "$GITHUB_ENV"
          echo "CCACHE_DIR=$RUNNER_TEMP/ccache" >> "$GITHUB_ENV"
      - name: Cache toolchains
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/archmatrix/toolchains
          key: toolchains-${{ runner.arch }}-${{ matrix.toolchain }}
      - name: Restore compiled code
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ccache-${{ runner.arch }}-${{ matrix.key }}@
      - if: matrix.download
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ matrix.download }}
          path: build/_ci
          merge-multiple: true
      - name: Take over what the shards compiled
        if: matrix.download
        run: mkdir -p "$CCACHE_DIR"; for file in build/_ci/compiled-*.tar; do if [ -e "$file" ]; then tar -xf "$file" -C "$CCACHE_DIR"; rm "$file"; fi; done
      - name: Run the session
        timeout-minutes: 340
        run: |-
          read -ra sessions <<< "$SESSION"
          nox -s "${sessions[@]}"
      - name: Save compiled code
        if: always()
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
      - name: Pack the results
        if: ${{ !cancelled() }}
        run: |-
          mkdir -p build/_ci build/_records artifacts
          (cd . && find build/_records -name '*.json' | tar -cf - -T -) > "build/_ci/records-$KEY.tar"
          tar -cf "build/_ci/artifacts-$KEY.tar" -C . artifacts
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: records-${{ matrix.key }}
          path: build/_ci/records-${{ matrix.key }}.tar
          overwrite: true
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: artifacts-${{ matrix.key }}
          path: build/_ci/artifacts-${{ matrix.key }}.tar
          overwrite: true
  floor:
    name: ${{ matrix.name || 'floor' }}
    needs:
      - plan
    if: needs.plan.outputs.floor != ''
    runs-on:
      - ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.floor) }}
    env:
      SESSION: ${{ matrix.session }}
      KEY: ${{ matrix.key }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Set up the caches
        run: |-
          command -v ccache || { sudo -n apt-get update -q && sudo -n apt-get install -qy ccache; } || echo 'Building without ccache.'
          echo "ARCHMATRIX_CACHE=$RUNNER_TEMP/archmatrix" >> "$GITHUB_ENV"
          echo "CCACHE_DIR=$RUNNER_TEMP/ccache" >> "$GITHUB_ENV"
      - name: Cache toolchains
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/archmatrix/toolchains
          key: toolchains-${{ runner.arch }}-${{ matrix.toolchain }}
      - name: Restore compiled code
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ccache-${{ runner.arch }}-${{ matrix.key }}@
      - name: Run the session
        timeout-minutes: 340
        run: |-
          read -ra sessions <<< "$SESSION"
          nox -s "${sessions[@]}"
      - name: Save compiled code
        if: always()
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
      - name: Pack the results
        if: ${{ !cancelled() }}
        run: |-
          mkdir -p build/_ci build/_records artifacts
          (cd . && find build/_records -name '*.json' | tar -cf - -T -) > "build/_ci/records-$KEY.tar"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: records-${{ matrix.key }}
          path: build/_ci/records-${{ matrix.key }}.tar
          overwrite: true
  test:
    name: ${{ matrix.name || 'test' }}
    needs:
      - plan
      - build
    if: ${{ !cancelled() && needs.plan.outputs.test != '' && (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository) }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.test) }}
    env:
      SESSION: ${{ matrix.session }}
      KEY: ${{ matrix.key }}
      ARCHMATRIX_NO_BUILD: '1'
      NEEDS_TREE: ${{ matrix.needs_tree }}
      ARCHMATRIX_REQUIRE_DEVICE: '1'
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ matrix.download }}
          path: build/_ci
          merge-multiple: true
      - name: Unpack the artifact
        run: for file in build/_ci/artifacts-*.tar; do if [ -e "$file" ]; then tar -xf "$file" -C .; fi; done
      - name: Run the session
        timeout-minutes: 340
        run: |-
          if [ "$NEEDS_TREE" = true ]; then unset ARCHMATRIX_NO_BUILD; fi  # coverage
          read -ra sessions <<< "$SESSION"
          nox -s "${sessions[@]}"
      - name: Pack the results
        if: ${{ !cancelled() }}
        run: |-
          mkdir -p build/_ci build/_records artifacts
          (cd . && find build/_records -name '*.json' | tar -cf - -T -) > "build/_ci/records-$KEY.tar"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: records-${{ matrix.key }}
          path: build/_ci/records-${{ matrix.key }}.tar
          overwrite: true
  simulate:
    name: ${{ matrix.name || 'simulate' }}
    needs:
      - plan
      - build
    if: ${{ !cancelled() && needs.plan.outputs.simulate != '' }}
    runs-on:
      - ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.simulate) }}
    env:
      SESSION: ${{ matrix.session }}
      KEY: ${{ matrix.key }}
      ARCHMATRIX_NO_BUILD: '1'
      NEEDS_TREE: ${{ matrix.needs_tree }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Set up the caches
        run: |-
          command -v ccache || { sudo -n apt-get update -q && sudo -n apt-get install -qy ccache; } || echo 'Building without ccache.'
          echo "ARCHMATRIX_CACHE=$RUNNER_TEMP/archmatrix" >> "$GITHUB_ENV"
          echo "CCACHE_DIR=$RUNNER_TEMP/ccache" >> "$GITHUB_ENV"
      - name: Cache toolchains
        uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/archmatrix/toolchains
          key: toolchains-${{ runner.arch }}-${{ matrix.toolchain }}
      - name: Restore compiled code
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ccache-${{ runner.arch }}-${{ matrix.key }}@
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ matrix.download }}
          path: build/_ci
          merge-multiple: true
      - name: Unpack the artifact
        run: for file in build/_ci/artifacts-*.tar; do if [ -e "$file" ]; then tar -xf "$file" -C .; fi; done
      - name: Run the session
        timeout-minutes: 340
        run: |-
          if [ "$NEEDS_TREE" = true ]; then unset ARCHMATRIX_NO_BUILD; fi  # coverage
          read -ra sessions <<< "$SESSION"
          nox -s "${sessions[@]}"
      - name: Save compiled code
        if: always()
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/ccache
          key: ccache-${{ runner.arch }}-${{ matrix.key }}@${{ github.run_id }}-${{ github.run_attempt }}
      - name: Pack the results
        if: ${{ !cancelled() }}
        run: |-
          mkdir -p build/_ci build/_records artifacts
          (cd . && find build/_records -name '*.json' | tar -cf - -T -) > "build/_ci/records-$KEY.tar"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: records-${{ matrix.key }}
          path: build/_ci/records-${{ matrix.key }}.tar
          overwrite: true
  wheel:
    needs:
      - plan
      - build
    if: ${{ !cancelled() && needs.build.result == 'success' && needs.plan.outputs.wheel != '' }}
    runs-on:
      - ubuntu-24.04
    env:
      ARCHMATRIX_NO_BUILD: '1'
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: artifacts-*
          path: build/_ci
          merge-multiple: true
      - name: Pack and test the wheel
        run: |-
          for file in build/_ci/artifacts-*.tar; do if [ -e "$file" ]; then tar -xf "$file" -C .; fi; done
          nox -s test-wheel
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels
          path: dist
          overwrite: true
  report:
    needs:
      - plan
      - build
      - floor
      - test
      - simulate
    if: ${{ always() }}
    runs-on:
      - ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: '3.12'
      - if: runner.environment != 'github-hosted'
        uses: astral-sh/setup-uv@c771a70e6277c0a99b617c7a806ffedaca235ff9 # v9.0.0
        with:
          enable-cache: false
      - name: Get Python
        if: runner.environment != 'github-hosted'
        run: |-
          uv venv --clear --managed-python --python 3.12 "$RUNNER_TEMP/python"
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - name: Install archmatrix
        run: |-
          python3 -m venv "$RUNNER_TEMP/venv"
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -m pip install --quiet '.[example]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: records-*
          path: build/_ci
          merge-multiple: true
      - name: Merge the results
        run: |-
          for file in build/_ci/records-*.tar; do if [ -e "$file" ]; then tar -xf "$file" -C .; fi; done
          nox -s report
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report
          path: build/report
          overwrite: true
