library_sources += files(
  'axes.cpp',
  'broadcast.cpp',
  'concat.cpp',
  'fold.cpp',
  'random.cpp',
  'reduce.cpp',
  'reshape.cpp',
  'sampling.cpp',
  'slice.cpp',
  'take.cpp',
  'window.cpp',
)
isa_sources += files('random_loops.cpp')
