device_conformance = declare_dependency(
  link_with: static_library('device_conformance', 'conformance.cpp',
    dependencies: [boost_test, fmt],
    include_directories: all_headers,
    cpp_args: '-DBOOST_TEST_DYN_LINK',
    override_options: ['optimization=0'],
    build_by_default: false,
  ),
)
test_programs += {'back_ends': {
  'sources': files('cpu_quota_test.cpp', 'emulator_test.cpp', 'plugin_test.cpp'),
  'dependencies': [device_conformance],
}}
test_programs += {'gpu_pack': {'sources': files('pack_test.cpp'), 'suite': 'system'}}
test_programs += {'cuda_build': {'sources': files('toolkit_test.cpp'), 'suite': 'system'}}

if has_cuda and has_nccl
  test_programs += {'cuda_mock': {
    'sources': files('mock_cuda.cpp', 'mock_nccl.cpp', 'mock_test.cpp'),
    'dependencies': [device_conformance, cuda_headers, declare_dependency(
      link_with: cuda_logic,
      compile_args: '-DTENSACT_CUDA_LIBRARY_DIR="@0@"'.format(cuda_library_dir),
    )],
  }}
else
  test('cuda_toolkit', find_program('without-toolkit'), suite: 'unit')
endif
