// Shape rule of SwiGLU with per-row INT8 quantisation.
#pragma once

#include "swiglu_shape.h"

namespace mco {

inline Schema SwigluQuantSchema() {
  return {"swiglu_quant",
          {"gate", "up", "smooth"},
          {{"smoothed", AttrType::kBool}},
          {"q", "scale"},
          [](const Shapes& in, const Attrs& attrs) {
            RequireRows("gate", in[0]);
            const Shape q = SwigluShape(in[0], in[1]);
            if (attrs[0] != 0) RequireShape("smooth", in[2], Shape(1, LastAxis(q)), "the last axis of gate");
            return Shapes{q, HasRank(q) ? Shape(q.begin(), q.end() - 1) : q};
          },
          [](const DTypes& in) {
            RequireFloat32Or("smooth", in[2], "gate", SwigluDType(in[0], in[1]));
            return DTypes({std::string("int8"), std::string("float32")});
          }};
}

}  // namespace mco
