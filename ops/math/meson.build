isa_sources += files('loops.cpp')
