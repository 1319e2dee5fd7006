// The operators without MindSpore: Python checks a call through here before it builds a primitive,
// and tests and tools launch kernels on their own buffers. backends/library.py is the other side.
#include "op_impl/common/aot/operator.h"

namespace {

enum Status { kOk, kBadShape, kBadDType, kFailed };

thread_local std::string last_error;

mco::Launch ReadCall(const mco::Schema& schema, const int* ndims, int64_t* const* shapes, const char** dtypes,
                     const double* attrs) {
  mco::Launch launch{};
  for (const mco::AttrSpec& attr : schema.attrs) launch.attrs.Add(attr, *attrs++);
  const size_t tensors = mco::ArgumentsOf(schema, launch.attrs).size();
  launch.shapes = mco::ReadShapes(tensors, ndims, shapes);
  launch.dtypes.assign(dtypes, dtypes + tensors);
  return launch;
}

struct Bound {
  const mco::Operator& op;
  mco::Launch launch;

  void Run() const { op.Run(launch); }
};

Bound Bind(const char* name, const int* ndims, int64_t* const* shapes, const char** dtypes,
           const double* attrs, void* const* data) {
  const mco::Operator& op = mco::Operator::Named(name);
  mco::Launch launch = ReadCall(op.schema(), ndims, shapes, dtypes, attrs);
  launch.inputs = data;
  launch.outputs = data + launch.shapes.size();
  op.Check(launch);
  return {op, std::move(launch)};
}

template <class Items, class Format>
std::string JsonList(const Items& items, Format format) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + format(item);
  return "[" + text + "]";
}

std::string Quoted(const std::string& text) { return '"' + text + '"'; }

std::string JsonOf(const mco::Schema& schema) {
  const auto name = [](const mco::Param& param) { return Quoted(param.name); };
  const auto attr = [](const mco::AttrSpec& spec) {
    const char* const types[] = {"bool", "int", "float"};
    return "[" + Quoted(spec.name) + "," + Quoted(types[static_cast<int>(spec.type)]) + "]";
  };
  const auto dtypes = [](const mco::DTypes& call) { return JsonList(call, Quoted); };
  std::vector<std::string> written, lists, backends;
  for (const mco::Param& input : schema.inputs) {
    if (input.use == mco::Use::kWritten) written.push_back(input.name);
    if (input.is_list) lists.push_back(input.name);
  }
  if (schema.kernels != mco::Kernels::kAscendC) backends.push_back("cpu");
  if (schema.kernels != mco::Kernels::kCpu) backends.insert(backends.end(), {"emulator", "ascend"});
  return "{\"name\":" + Quoted(schema.name) + ",\"inputs\":" + JsonList(schema.inputs, name) +
         ",\"attrs\":" + JsonList(schema.attrs, attr) + ",\"outputs\":" + JsonList(schema.outputs, name) +
         ",\"dtypes\":" + JsonList(mco::DTypeCombinations(schema), dtypes) +
         ",\"written\":" + JsonList(written, Quoted) + ",\"lists\":" + JsonList(lists, Quoted) +
         ",\"backends\":" + JsonList(backends, Quoted) + "}";
}

}  // namespace

int mco::ReportErrors(const std::function<void()>& body) {
  const auto fail = [](const std::exception& error, Status status) {
    last_error = error.what();
    return status;
  };
  try {
    body();
    return kOk;
  } catch (const mco::ShapeError& error) {
    return fail(error, kBadShape);
  } catch (const mco::DTypeError& error) {
    return fail(error, kBadDType);
  } catch (const std::exception& error) {
    return fail(error, kFailed);
  }
}

MCO_EXPORT const char* mco_last_error() { return last_error.c_str(); }

// JSON: a list of the fields of Schema in backends/library.py. An operator named stored_<name> only serves
// graphs that an earlier release exported, so it is left out.
MCO_EXPORT const char* mco_schemas() {
  static const std::string json = [] {
    std::vector<mco::Schema> current;
    for (const mco::Operator* op : mco::Operator::All()) {
      if (std::string(op->schema().name).rfind("stored_", 0) != 0) current.push_back(op->schema());
    }
    return JsonList(current, JsonOf);
  }();
  return json.c_str();
}

// On success *outputs is JSON, [shapes, dtypes], valid until this thread's next call.
MCO_EXPORT int mco_check(const char* name, const int* ndims, int64_t* const* shapes, const char** dtypes,
                         const double* attrs, const char** outputs) {
  thread_local std::string json;
  return mco::ReportErrors([&] {
    const mco::Operator& op = mco::Operator::Named(name);
    mco::Launch launch = ReadCall(op.schema(), ndims, shapes, dtypes, attrs);
    op.Check(launch);
    const auto lengths = [](const mco::Shape& shape) {
      return JsonList(shape, [](int64_t length) { return std::to_string(length); });
    };
    json = "[" + JsonList(launch.output_shapes, lengths) + "," + JsonList(launch.output_dtypes, Quoted) + "]";
    *outputs = json.c_str();
  });
}

// `data` holds the inputs' addresses, then the outputs'.
MCO_EXPORT int mco_run(const char* name, const int* ndims, int64_t* const* shapes, const char** dtypes,
                       const double* attrs, void* const* data) {
  return mco::ReportErrors([&] { Bind(name, ndims, shapes, dtypes, attrs, data).Run(); });
}

// mco_run in steps, for a launch that is repeated, since the check costs more than a small kernel.
// `data` must last until mco_release.
MCO_EXPORT int mco_bind(const char* name, const int* ndims, int64_t* const* shapes, const char** dtypes,
                        const double* attrs, void* const* data, void** bound) {
  return mco::ReportErrors([&] { *bound = new Bound(Bind(name, ndims, shapes, dtypes, attrs, data)); });
}

MCO_EXPORT int mco_run_bound(const void* bound) {
  return mco::ReportErrors([&] { static_cast<const Bound*>(bound)->Run(); });
}

MCO_EXPORT void mco_release(void* bound) { delete static_cast<Bound*>(bound); }
