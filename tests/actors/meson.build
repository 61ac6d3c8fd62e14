subdir('pipeline')
test_programs += {'actors': {
  'sources': files(
    'checkpoint_test.cpp',
    'control_flow_test.cpp',
    'debugging_test.cpp',
    'effects_test.cpp',
    'executor_test.cpp',
    'failure_test.cpp',
    'gpu_test.cpp',
    'partition_test.cpp',
    'probes.cpp',
    'queue_test.cpp',
    'random_graph.cpp',
    'resources_test.cpp',
    'sparse_test.cpp',
    'tables_test.cpp',
    'variable_test.cpp',
    'wired_cluster.cpp',
  ),
}}
