library_sources += files(
  'coordinator.cpp',
  'crew.cpp',
  'directory.cpp',
  'holder.cpp',
  'ledger.cpp',
  'member.cpp',
  'messages.cpp',
  'phases.cpp',
  'sequencer.cpp',
  'settings.cpp',
  'status.cpp',
  'worker.cpp',
)
