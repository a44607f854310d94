version: "2"
run:
  timeout: 20m
  allow-serial-runners: true
  build-tags: [integration, chaos, bench, browser, release]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nolintlint, revive, rowserrcheck, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling, labelled, modelled]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
