op_case_sources += files('cases.cpp')
test_programs += {'math': {'sources': files('interpreter_test.cpp', 'loops_test.cpp')}}
