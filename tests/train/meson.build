test_programs += {
  'train': {
    'sources': files('dataset_test.cpp', 'layers_test.cpp', 'optimizers_test.cpp'),
    'dependencies': [zlib],
  },
  'text': {'sources': files('../formats/labelled_lines_test.cpp', '../formats/text_test.cpp', 'losses_test.cpp', 'text_datasets_test.cpp'), 'dependencies': [zlib]},
}
test_programs += {'block_matrix': {'sources': files('block_matrix_test.cpp')}}
test_programs += {'terminal': {'sources': files('terminal_test.cpp')}}
