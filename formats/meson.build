library_sources += files(
  'checkpoint_reader.cpp',
  'checkpoint_tools.cpp',
  'checkpoint_writer.cpp',
  'files.cpp',
  'idx.cpp',
  'input_stream.cpp',
  'json.cpp',
  'load_report.cpp',
  'manifest.cpp',
  'manifest_text.cpp',
  'npy.cpp',
  'run_directory.cpp',
  'safetensors.cpp',
  'stored_array.cpp',
  'stored_checkpoint.cpp',
  'trace.cpp',
)
zlib = dependency('zlib')
library_dependencies += [dependency('libdeflate'), zlib]
