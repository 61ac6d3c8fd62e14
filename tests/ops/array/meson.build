op_case_sources += files('part_cases.cpp', 'reduce_cases.cpp', 'shape_cases.cpp')
test_programs += {'array': {'sources': files('../tensors.cpp', 'kernels_test.cpp', 'random_test.cpp')}}
