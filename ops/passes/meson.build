library_sources += files(
  'fold_constants.cpp',
  'fuse_elementwise.cpp',
  'merge_duplicates.cpp',
  'passes.cpp',
  'rewriter.cpp',
)
