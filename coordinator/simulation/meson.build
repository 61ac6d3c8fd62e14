library_sources += files(
  'network.cpp',
  'prediction.cpp',
  'shared_resource.cpp',
  'timeline.cpp',
)
