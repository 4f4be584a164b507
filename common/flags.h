#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace camwarp {

// What a flag's values must be. parse() refuses others, naming the flag.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  // These three take finite numbers only.
  Flag within(double lowest, double highest);
  Flag at_least(double lowest);
  Flag positive();
  // For a vector: exactly this many values.
  Flag values(int count);
  Flag excludes(Flag other);
  Flag needs(Flag other);

 private:
  CLI::Option* option_;
};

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
  Flag add(const std::string& name, const std::string& value_name, Target target, const std::string& help,
           Need need = Need::kOptional);

  // Fills the targets. Returns false once it has answered --help or --version; throws InputError for bad usage.
  // A program with no --bus of its own accepts one and ignores it, so that a script can give it to every command.
  bool parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace camwarp
