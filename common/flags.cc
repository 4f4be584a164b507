#include "common/flags.h"

#include <CLI/CLI.hpp>

#include "common/error.h"

namespace camwarp {

Flags::Flags(const std::string& program, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, program)) {
  app_->set_version_flag("--version", "camwarp " CAMWARP_VERSION);
}

Flags::~Flags() = default;

void Flags::add(const std::string& name, const std::string& value_name, Target target, const std::string& help,
                Need need) {
  CLI::Option* option = std::visit(
      [&]<typename T>(T* value) {
        if constexpr (std::is_same_v<T, bool>) {
          return app_->add_flag(name, *value, help);
        } else {
          return app_->add_option(name, *value, help)->type_name(value_name);
        }
      },
      target);
  if (std::holds_alternative<std::vector<double>*>(target)) option->delimiter(',');
  option->required(need == Need::kRequired);
}

bool Flags::parse(int argc, const char* const* argv) {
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
