#include "common/error.h"
#include "transforms/backend.h"
#include "transforms/cpu/cpu_backend.h"
#include "transforms/opencl/opencl_backend.h"
#include "transforms/reference.h"

namespace camwarp {

std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options) {
  if (name == "reference") return make_reference_backend();
  if (name == "opencl" || name.starts_with("opencl:")) return opencl::make_backend(name, options);
  std::string choices;
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    const std::string full_name = fmt::format("cpu:{}", kernels->name);
    if (name == "cpu" || name == full_name) return cpu::make_backend(*kernels, options.threads);
    choices += full_name + ", ";
  }
  refuse("this machine has no backend \"{}\"; choose cpu, {}opencl or reference", name, choices);
}

std::vector<std::string> cpu_backend_names() {
  std::vector<std::string> names;
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) names.push_back(fmt::format("cpu:{}", kernels->name));
  return names;
}

std::vector<std::string> opencl_backend_names() { return opencl::backend_names(); }

}  // namespace camwarp
