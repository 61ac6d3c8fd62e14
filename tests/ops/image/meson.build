op_case_sources += files('image_cases.cpp')
