subdir('protocol')
subdir('simulation')
