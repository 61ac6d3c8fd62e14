subdir('protocol')
