// Runs launches for engines.py in a process that Python cannot be: one under a sanitizer, or under qemu.
//
// Usage: runner FOLDER_OF_LIBRARIES. A request is a line,
//   backend operator callers  #variables {name value}  #attrs {value}  #inputs #outputs
//   {dtype rank {length} buffer_bytes offset}
// and then each buffer's bytes. The reply is "ok" and every buffer again, or an error in one line.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

template <class T>
T Next() {
  T value{};
  std::cin >> value;
  return value;
}

template <class T>
std::vector<T> NextList() {
  std::vector<T> values(Next<size_t>());
  for (T& value : values) value = Next<T>();
  return values;
}

template <class Function>
Function* Find(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

std::string Serve(void* library, std::vector<std::vector<char>>& results) {
  const auto name = Next<std::string>();
  const auto callers = Next<size_t>();
  for (size_t count = Next<size_t>(); count > 0; --count) {
    const auto variable = Next<std::string>();
    setenv(variable.c_str(), Next<std::string>().c_str(), 1);
  }
  std::vector<double> attrs;  // a stream would not read inf
  for (const std::string& word : NextList<std::string>()) attrs.push_back(std::strtod(word.c_str(), nullptr));
  const size_t inputs = Next<size_t>(), tensors = inputs + Next<size_t>();

  std::vector<std::string> dtypes(tensors);
  std::vector<std::vector<int64_t>> shapes(tensors);
  std::vector<std::vector<char>> buffers(tensors);
  std::vector<const char*> dtype_names;
  std::vector<int64_t*> lengths;
  std::vector<int> ranks;
  std::vector<size_t> offsets;
  for (size_t i = 0; i < tensors; ++i) {
    dtype_names.push_back((dtypes[i] = Next<std::string>()).c_str());
    lengths.push_back((shapes[i] = NextList<int64_t>()).data());
    ranks.push_back(static_cast<int>(shapes[i].size()));
    buffers[i].resize(Next<size_t>());
    offsets.push_back(Next<size_t>());
  }
  std::cin.ignore();
  for (auto& buffer : buffers) std::cin.read(buffer.data(), buffer.size());

  const auto last_error = Find<const char*()>(library, "mco_last_error");
  const auto configure = Find<int(const char**)>(library, "mco_cpu_configure");
  const auto run =
      Find<int(const char*, const int*, int64_t* const*, const char**, const double*, void* const*)>(
          library, "mco_run");
  const char* report = nullptr;
  if (configure != nullptr && configure(&report) != 0) return last_error();

  // Several callers launch at once, on buffers of their own.
  std::vector<std::vector<std::vector<char>>> copies(callers, buffers);
  std::vector<std::string> verdicts(callers);
  std::vector<std::thread> threads;
  for (size_t caller = 0; caller < callers; ++caller) {
    threads.emplace_back([&, caller] {
      std::vector<void*> data;
      for (size_t i = 0; i < tensors; ++i) data.push_back(copies[caller][i].data() + offsets[i]);
      const int status =
          run(name.c_str(), ranks.data(), lengths.data(), dtype_names.data(), attrs.data(), data.data());
      verdicts[caller] = status == 0 ? "ok" : last_error();
    });
  }
  for (std::thread& thread : threads) thread.join();
  results = copies[0];
  for (size_t caller = 0; caller < callers; ++caller) {
    if (verdicts[caller] != "ok") return verdicts[caller];
    if (copies[caller] != results) return "the callers' results differ";
  }
  return "ok";
}

}  // namespace

int main(int, char** argv) {
  for (std::string backend; std::cin >> backend;) {
    void* library = dlopen((std::string(argv[1]) + "/libmco_" + backend + ".so").c_str(), RTLD_NOW);
    if (library == nullptr) {
      std::cout << dlerror() << std::endl;
      return 1;
    }
    std::vector<std::vector<char>> results;
    std::string verdict = Serve(library, results);
    std::replace(verdict.begin(), verdict.end(), '\n', ' ');
    std::cout << verdict << '\n';
    if (verdict == "ok") {
      for (const auto& result : results) std::cout.write(result.data(), result.size());
    }
    std::cout.flush();
  }
}
