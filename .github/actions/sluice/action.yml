name: Install Sluice
description: Put sluice on PATH, from a checksummed binary or from source, and prepare its sandbox.

inputs:
  url:
    description: The address of a released binary. It needs sha256.
  sha256:
    description: The SHA-256 of that binary, as in the release's checksums.txt.
  source:
    description: >-
      What to build where there is no url: a directory, or a git URL followed by
      @ and a commit's 40 hex digits. By default, the commit that this action is pinned to.

runs:
  using: composite
  steps:
    - id: locate
      name: Locate Sluice
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh" locate
      env:
        URL: ${{ inputs.url }}
        SHA256: ${{ inputs.sha256 }}
        SOURCE: ${{ inputs.source }}
    - id: cache
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.locate.outputs.bin }}
        key: ${{ steps.locate.outputs.key }}
    - if: steps.cache.outputs.cache-hit != 'true' && steps.locate.outputs.source != ''
      uses: actions/setup-go@4a3601121dd01d1626a1e23e37211e3254c1c06c # v6.4.0
      with:
        go-version: ${{ steps.locate.outputs.go }}
        cache: false
    - name: Install Sluice
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh" install
      env:
        URL: ${{ inputs.url }}
        SHA256: ${{ inputs.sha256 }}
        SOURCE: ${{ steps.locate.outputs.source }}
        VERSION: ${{ steps.locate.outputs.version }}
        BIN: ${{ steps.locate.outputs.bin }}
    # Saved now and not at the end, which a failing job never reaches.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.locate.outputs.bin }}
        key: ${{ steps.locate.outputs.key }}
    # Only on a throwaway machine: one that you host is yours to configure.
    - if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      name: Allow user namespaces
      shell: bash
      run: |
        if [ "$(sysctl -en kernel.apparmor_restrict_unprivileged_userns)" = 1 ]; then
          sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
        fi
