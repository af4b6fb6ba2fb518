- id: convspec-check
  name: convspec check
  description: Validate convspec network files and their shapes.
  entry: convspec check
  language: python
  files: (^|/)specs/.*\.ya?ml$|\.convspec\.ya?ml$
