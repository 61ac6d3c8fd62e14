library_sources += files(
  'allocations.cpp',
  'back_ends.cpp',
  'collective_settings.cpp',
  'command_rules.cpp',
  'cpu_quota.cpp',
  'serial_worker.cpp',
  'submission.cpp',
)
subdir('kernels')
subdir('host')
