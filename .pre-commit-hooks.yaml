- id: vercel-eval-validate
  name: Validate vercel-eval specs
  entry: vercel-eval validate --only-specs
  language: python
  types: [yaml]
  require_serial: true
