// How a table is read, as a dict with the keywords of `table_dataset` and `Predictor.run_file`.
#pragma once

#include <tensact/formats/mapping.hpp>

#include "conversions.hpp"

namespace tensact::python {

template <>
struct Convert<DecimalMark> {
  static DecimalMark read(py::handle object) {
    return static_cast<DecimalMark>(choice_among(object, {"point", "comma"}));
  }
};

template <>
struct Convert<Objective> {
  static Objective read(py::handle object) {
    if (object.is_none()) return Objective::automatic;
    return static_cast<Objective>(1 + choice_among(object, {"classify"}));
  }
};

template <>
struct Convert<ReadOptions> {
  static ReadOptions read(py::handle fields) {
    ReadOptions options;
    // To pandas, header=0 means that there is one.
    const py::object header = fields["header"];
    if (!header.is_none() && !PyBool_Check(header.ptr())) throw WrongType("True, False or None as header", header);
    read_field(fields, "header", options.header);
    read_field(fields, "encoding", options.encoding);
    read_field(fields, "decimal", options.decimal);
    return options;
  }
};

}  // namespace tensact::python
