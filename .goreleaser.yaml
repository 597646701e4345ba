version: 2
project_name: sluice

builds:
  - main: ./cmd/sluice
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    mod_timestamp: "{{ .CommitTimestamp }}"
    # Only a build that is published knows its source, and it is whichever repository publishes it.
    ldflags:
      - -s -w -X main.release={{ .Version }}
      - >-
        {{ if and (not .IsSnapshot) (isEnvSet "GITHUB_REPOSITORY") }}
        -X main.releaseSource={{ .Env.GITHUB_REPOSITORY }}@{{ .FullCommit }}
        -X main.releaseURL={{ .Env.GITHUB_SERVER_URL }}/{{ .Env.GITHUB_REPOSITORY }}/releases/download/{{ .Tag }}/sluice_linux_amd64
        {{ end }}

archives:
  - id: archive
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
  # The action downloads a bare binary, so that one checksum covers the download and the cache.
  - id: binary
    formats: [binary]
    name_template: "{{ .ProjectName }}_{{ .Os }}_{{ .Arch }}"

checksum:
  name_template: checksums.txt

signs:
  - cmd: cosign
    artifacts: checksum
    signature: "${artifact}.sigstore.json"
    args: [sign-blob, "--bundle=${signature}", --yes, "${artifact}"]

changelog:
  disable: true
