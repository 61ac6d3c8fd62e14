library_sources += files(
  'arithmetic.cpp',
  'batch_axes.cpp',
  'elementwise.cpp',
  'functions.cpp',
  'fused.cpp',
  'interpreter.cpp',
  'logic.cpp',
  'schedule.cpp',
)
isa_sources += files('loops.cpp')
