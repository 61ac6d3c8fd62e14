test_programs += {
  'data': {'sources': files('data_test.cpp', 'labels_test.cpp', 'reading_test.cpp'), 'dependencies': [zlib]},
  'table_jobs': {'sources': files('table_jobs_test.cpp'), 'dependencies': [zlib], 'suite': 'system'},
}
