# Unlike the tests, it is optimized: it runs hundreds of jobs.
simulator = static_library('simulator',
  files(
    'simulator/chief.cpp',
    'simulator/faults.cpp',
    'simulator/oracle.cpp',
    'simulator/scenario.cpp',
    'simulator/task.cpp',
    'simulator/world.cpp',
  ),
  dependencies: fmt,
  include_directories: all_headers,
  override_options: ['optimization=1'],
  build_by_default: false,
)

test_programs += {
  'protocol': {'sources': files('member_test.cpp', 'recovery_test.cpp', 'replication_test.cpp')},
  'simulation': {
    'sources': files('prediction_test.cpp', 'simulation_test.cpp'),
    'dependencies': [declare_dependency(link_whole: simulator)],
  },
}
