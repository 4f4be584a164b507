#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace CLI {
class App;
}

namespace camwarp {

// A command line, parsed by CLI11, which only flags.cc includes because it is slow to compile.
class Flags {
 public:
  // A bool is a switch. A vector may be repeated or followed by several values.
  using Target = std::variant<bool*, int*, int64_t*, double*, std::string*, std::optional<int64_t>*,
                              std::optional<double>*, std::vector<std::string>*, std::vector<double>*>;
  enum class Need { kOptional, kRequired };

  Flags(const std::string& program, const std::string& summary);
  ~Flags();

  // `name` is "--flag", or a bare word for a positional argument; `value_name` stands for the value in --help.
  void add(const std::string& name, const std::string& value_name, Target target, const std::string& help,
           Need need = Need::kOptional);

  // Fills the targets. Returns false once it has answered --help or --version; throws InputError for bad usage.
  bool parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace camwarp
