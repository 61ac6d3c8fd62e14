test_programs += {
  'formats': {
    'sources': files(
      'checkpoint_test.cpp',
      'files_test.cpp',
      'idx_test.cpp',
      'raw_array_test.cpp',
      'run_directory_test.cpp',
      'safetensors_test.cpp',
      'text_decoder_test.cpp',
      'word_vectors_test.cpp',
    ),
    'dependencies': [zlib],
  },
}
subdir('data')
