subdir('protocol')
test_programs += {'divergence': {'sources': files('divergence_test.cpp')}}
test_programs += {'local_cluster': {'sources': files('local_cluster_test.cpp')}}
test_programs += {'training': {'sources': files('training_test.cpp')}}
