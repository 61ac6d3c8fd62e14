# `tensact train NAME` runs these.
jobs = []
foreach name : ['mlp']
  jobs += executable(name, name + '.cpp',
    dependencies: tensact,
    install: true,
    install_dir: get_option('libexecdir') / 'tensact' / 'jobs',
    install_rpath: get_option('prefix') / get_option('libdir'),
  )
endforeach
