// An operator's prototype for CANN's graph engine. A project is called through its OpDef, so these only
// have to compile: REG_OP starts a chain of calls that does nothing.
#pragma once

namespace mco {
namespace cann {

struct Prototype {
  Prototype Part() const { return {}; }
};

}  // namespace cann
}  // namespace mco

#define REG_OP(Name) static const auto kPrototypeOf##Name = ::mco::cann::Prototype()
#define INPUT(...) Part()
#define OPTIONAL_INPUT(...) Part()
#define DYNAMIC_INPUT(...) Part()
#define OUTPUT(...) Part()
#define DYNAMIC_OUTPUT(...) Part()
#define ATTR(...) Part()
#define REQUIRED_ATTR(...) Part()
#define DATATYPE(...) Part()
#define OP_END_FACTORY_REG(...) Part();
