op_case_sources += files('matmul_cases.cpp', 'softmax_cases.cpp')
test_programs += {'linalg': {'sources': files('gemm_test.cpp', 'ops_test.cpp')}}
