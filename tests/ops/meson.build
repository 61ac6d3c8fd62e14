subdir('math')
subdir('array')
