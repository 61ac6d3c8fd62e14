zeromq = [dependency('libzmq'), dependency('cppzmq')]
capnp = dependency('capnp', include_type: 'system')

wire_schema = custom_target('wire_schema',
  input: 'wire.capnp',
  output: ['wire.capnp.h', 'wire.capnp.c++'],
  command: [find_program('capnp'), 'compile', '-oc++:@OUTDIR@', '--src-prefix=@CURRENT_SOURCE_DIR@', '@INPUT@'],
)

# An archive of their own, so that only these two files get the forced include.
library_archives += static_library('frames', 'frame.cpp', wire_schema,
  cpp_args: ['-include', 'transport/capnp_comparisons.hpp'],
  dependencies: [capnp, fmt],
  include_directories: all_headers,
  pic: true,
)

library_dependencies += [zeromq, capnp, dependency('openssl')]
library_sources += files(
  'address.cpp',
  'authentication.cpp',
  'cipher.cpp',
  'connection.cpp',
  'doorman.cpp',
  'endpoint.cpp',
  'key.cpp',
  'link.cpp',
  'monitors.cpp',
  'parts.cpp',
  'reception.cpp',
  'resolver.cpp',
  'sockets.cpp',
  'switchboard.cpp',
)
