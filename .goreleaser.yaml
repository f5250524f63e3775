# Try it with: goreleaser release --snapshot --clean
version: 2
project_name: redlatch

before:
  hooks: [make man]

builds:
  - main: ./cmd/redlatch
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true] # which stamps the version from the Git tag
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README*, docs/*, man/*]

checksum:
  name_template: checksums.txt

# The library, for a replace line.
source:
  enabled: true
  name_template: "{{ .ProjectName }}_{{ .Version }}_source"
  prefix_template: "{{ .ProjectName }}/"
