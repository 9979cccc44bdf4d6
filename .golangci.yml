version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - durationcheck
  - errorlint
  - gocritic
  - misspell
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  disable:
  # `make verify` runs go vet itself, from the build cache.
  - govet
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
      - name: context-as-argument
        arguments:
        - allowTypesBefore: "*testing.T,testing.TB"
      - name: context-keys-type
      - name: dot-imports
      - name: error-naming
      - name: error-return
      - name: errorf
      - name: indent-error-flow
      - name: range
      - name: receiver-naming
      - name: superfluous-else
      - name: unreachable-code
      - name: var-declaration
  exclusions:
    generated: strict
    presets:
    - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
