#include "common/flags.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <limits>

#include "common/error.h"

namespace camwarp {
namespace {

// CLI::Range lets NaN through.
CLI::Validator number_within(double lowest, double highest, const std::string& range) {
  const auto check = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= lowest && value <= highest ? "" : fmt::format("{} is not {}", text, range);
  };
  return {check, ""};
}

// CLI11 would read the 010 of a file's name as octal.
std::string without_leading_zeros(std::string text) {
  while (text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9') text.erase(0, 1);
  return text;
}

constexpr double kLargest = std::numeric_limits<double>::max();

}  // namespace

Flag Flag::within(double lowest, double highest) {
  return Flag(option_->check(number_within(lowest, highest, fmt::format("from {} to {}", lowest, highest))));
}

Flag Flag::at_least(double lowest) {
  return Flag(option_->check(number_within(lowest, kLargest, fmt::format("{} or more", lowest))));
}

Flag Flag::positive() { return Flag(option_->check(number_within(std::nextafter(0, 1), kLargest, "more than 0"))); }

Flag Flag::values(int count) { return Flag(option_->expected(count)); }
Flag Flag::excludes(Flag other) { return Flag(option_->excludes(other.option_)); }
Flag Flag::needs(Flag other) { return Flag(option_->needs(other.option_)); }

Flags::Flags(const std::string& program, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, program)) {
  app_->set_version_flag("--version", "camwarp " CAMWARP_VERSION);
}

Flags::~Flags() = default;

Flag Flags::add(const std::string& name, const std::string& value_name, Target target, const std::string& help,
                Need need) {
  CLI::Option* option = std::visit(
      [&]<typename T>(T* value) {
        if constexpr (std::is_same_v<T, bool>) {
          return app_->add_flag(name, *value, help);
        } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::optional<int64_t>>) {
          return app_->add_option(name, *value, help)->type_name(value_name)->transform(without_leading_zeros);
        } else {
          return app_->add_option(name, *value, help)->type_name(value_name);
        }
      },
      target);
  if (std::holds_alternative<std::vector<double>*>(target)) option->delimiter(',');
  return Flag(option->required(need == Need::kRequired));
}

bool Flags::parse(int argc, const char* const* argv) {
  if (app_->get_option_no_throw("--bus") == nullptr) app_->add_option("--bus")->group("");
  try {
    app_->parse(argc, argv);
    return true;
  } catch (const CLI::Success& answer) {
    app_->exit(answer);
    return false;
  } catch (const CLI::ParseError& error) {
    refuse("{}. See `{} --help`.", error.what(), app_->get_name());
  }
}

}  // namespace camwarp
