subdir('protocol')
test_programs += {'local_cluster': {'sources': files('local_cluster_test.cpp')}}
