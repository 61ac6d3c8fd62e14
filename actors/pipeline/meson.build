library_sources += files(
  'batcher.cpp',
  'conductor.cpp',
  'host.cpp',
  'outlet.cpp',
  'pipeline.cpp',
  'plan.cpp',
  'registry.cpp',
  'replica.cpp',
  'report.cpp',
  'spawn.cpp',
)
