library_sources += files('gemm.cpp', 'matmul.cpp', 'partial_softmax.cpp', 'softmax.cpp')
isa_sources += files('gemm_loops.cpp', 'softmax_loops.cpp')
