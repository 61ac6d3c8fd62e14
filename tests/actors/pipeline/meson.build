test_programs += {
  'pipeline': {'sources': files('pipeline_test.cpp', '../wired_cluster.cpp')},
  'pipeline_tasks': {'sources': files('tasks_test.cpp'), 'suite': 'system', 'own_main': true},
}
