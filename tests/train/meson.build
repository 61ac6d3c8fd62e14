test_programs += {
  'train': {
    'sources': files('dataset_test.cpp', 'layers_test.cpp', 'optimizers_test.cpp'),
    'dependencies': [zlib],
  },
}
