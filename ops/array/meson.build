library_sources += files(
  'axes.cpp',
  'bfloat16.cpp',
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
isa_sources += files('bfloat16_loops.cpp', 'finite_loops.cpp', 'random_loops.cpp')
