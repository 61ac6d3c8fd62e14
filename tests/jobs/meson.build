test_programs += {'jobs': {
  'sources': files(
    'checkpoints_test.cpp',
    'cluster_file_test.cpp',
    'devices_test.cpp',
    'divergence_test.cpp',
    'harness.cpp',
    'recovery_test.cpp',
    'refusals_test.cpp',
    'runs_test.cpp',
    'training_test.cpp',
  ),
  'suite': 'system',
}}
