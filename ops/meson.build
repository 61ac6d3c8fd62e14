library_sources += files(
  'attributes.cpp',
  'buffer_pool.cpp',
  'device_name.cpp',
  'dot.cpp',
  'failure.cpp',
  'gradients.cpp',
  'graph.cpp',
  'kernel.cpp',
  'numerics.cpp',
  'op.cpp',
  'queue.cpp',
  'routine.cpp',
  'shape.cpp',
  'state.cpp',
  'summary.cpp',
  'tensor.cpp',
  'training_flag.cpp',
  'update_rule.cpp',
)

# Files that are compiled once per instruction set: see isa/isa.hpp.
isa_sources = []
subdir('math')
subdir('array')
subdir('linalg')
subdir('image')
subdir('passes')
subdir('control')
subdir('sparse')
subdir('isa')
