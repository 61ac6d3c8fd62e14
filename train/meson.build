library_sources += files(
  'idx_dataset.cpp',
  'initializers.cpp',
  'layers.cpp',
  'optimizer.cpp',
  'shuffle.cpp',
  'update_rules.cpp',
)
