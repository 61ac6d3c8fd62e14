library_sources += files(
  'attributes.cpp',
  'buffer_pool.cpp',
  'failure.cpp',
  'graph.cpp',
  'kernel.cpp',
  'op.cpp',
  'routine.cpp',
  'shape.cpp',
  'tensor.cpp',
)
subdir('math')
subdir('array')
