test_programs += {'large_tables': {'sources': files('tables_test.cpp'), 'suite': 'large'}}
test_programs += {'large_matmul': {'sources': files('matmul_test.cpp'), 'suite': 'large'}}
test_programs += {'large_text': {'sources': files('text_test.cpp'), 'suite': 'large'}}
