test_programs += {'isa': {'sources': files('isa_test.cpp')}}
