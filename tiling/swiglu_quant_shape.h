// Shape rule of SwiGLU with per-row INT8 quantisation.
#pragma once

#include "swiglu_shape.h"

namespace mco {

inline Schema SwigluQuantSchema() {
  return {"swiglu_quant",
          {{"gate", AnyFloat()}, {"up", Like("gate")}, {"smooth", Float32Or("gate")}},
          {{"smoothed", AttrType::kBool}},
          {{"q", Only("int8")}, {"scale", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            RequireRows("gate", in[0]);
            const Shape q = SwigluShape(in[0], in[1]);
            if (attrs.Flag("smoothed"))
              RequireShape("smooth", in[2], Shape(1, LastAxis(q)), "the last axis of gate");
            return Shapes{q, HasRank(q) ? Shape(q.begin(), q.end() - 1) : q};
          },
          Kernels::kCpuAndAscendC};
}

}  // namespace mco
