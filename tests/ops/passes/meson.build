test_programs += {'passes': {'sources': files('passes_test.cpp')}}
