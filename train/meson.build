library_sources += files(
  'checkpoints.cpp',
  'idx_dataset.cpp',
  'initializers.cpp',
  'job.cpp',
  'job_flags.cpp',
  'job_report.cpp',
  'layers.cpp',
  'optimizer.cpp',
  'shuffle.cpp',
  'trainer.cpp',
  'update_rules.cpp',
)
