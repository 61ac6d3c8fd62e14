test_programs += {'large_tables': {'sources': files('tables_test.cpp'), 'suite': 'large'}}
