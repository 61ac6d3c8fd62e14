library_sources += files(
  'fold_constants.cpp',
  'fold_transposes.cpp',
  'fuse_elementwise.cpp',
  'hoist_products.cpp',
  'mask_before_spreading.cpp',
  'merge_duplicates.cpp',
  'passes.cpp',
  'propagate_constants.cpp',
  'reuse_products.cpp',
  'rewriter.cpp',
)
