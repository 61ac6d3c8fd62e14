// `tensact bench replication`.
#pragma once

#include "study.hpp"

namespace tensact::bench {

/// Runs the study, prints its tables or its JSON, and writes report.html and report.json into `flags.output`.
void compare_replication(const StudyFlags& flags);

}  // namespace tensact::bench
