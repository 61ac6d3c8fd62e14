library_sources += files(
  'cond.cpp',
  'loop.cpp',
  'lower_cond.cpp',
  'lower_loop.cpp',
  'lowering.cpp',
  'regions.cpp',
  'routing.cpp',
)
