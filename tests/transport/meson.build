test_programs += {
  'frames': {'sources': files('frame_test.cpp', 'link_test.cpp', 'record_test.cpp')},
  'endpoint': {
    'sources': files(
      'endpoint_test.cpp',
      'link_loss_test.cpp',
      'monitors_test.cpp',
      'refusal_test.cpp',
      'tcp_test.cpp',
    ),
    'dependencies': zeromq,
  },
  'pushes': {'sources': files('pushes_test.cpp')},
  'wire_jobs': {
    'sources': files('../jobs/harness.cpp', 'bfloat16_job_test.cpp', 'closed_wire_test.cpp'),
    'dependencies': zeromq,
    'suite': 'system',
  },
}
