# Files with rows of the table of op cases: see op_table.hpp.
op_case_sources = files('control_cases.cpp', 'npy_block_cases.cpp', 'op_table.cpp', 'sparse_cases.cpp', 'tensors.cpp')
subdir('math')
subdir('array')
subdir('linalg')
subdir('image')
subdir('passes')
subdir('isa')

test_programs += {'op_table': {'sources': op_case_sources}}
test_programs += {'ops_core': {
  'sources': files('buffer_pool_test.cpp', 'gradients_test.cpp', 'graph_test.cpp', 'tensor_test.cpp', 'tensors.cpp'),
}}
