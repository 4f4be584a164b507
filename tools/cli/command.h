#pragma once

#include <string_view>

namespace camwarp {

// A subcommand of `camwarp`. Each file in this folder that defines one at namespace scope adds it to the program.
struct Command {
  // `run` gets the arguments from the command's own name on, and returns the exit status.
  Command(std::string_view command_name, std::string_view command_summary, int (*command_run)(int, char**));

  std::string_view name;
  std::string_view summary;
  int (*run)(int argc, char** argv);
};

}  // namespace camwarp
