test_programs += {'install': {'sources': files('install_test.cpp'), 'suite': 'system'}}
