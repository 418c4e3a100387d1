- id: asynclint
  name: asynclint
  description: Check asynchronous global-to-LDS transfers in AMD GPU kernels.
  entry: asynclint check --force-exclude
  language: python
  files: (?i)\.(mlir|ll|llir|s|asm|amdgcn|rocmasm)(\.gz)?$
  # asynclint starts its own workers, and loads its libraries once for all of them.
  require_serial: true
