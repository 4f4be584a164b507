#pragma once

#include <filesystem>
#include <vector>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/tensor_files.h"
#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

// Writes the rest of the tensors as `camwarp warp` does, all or nothing: those in `input.outputs`, or all if that is
// empty. `input` is what `tensors` was opened with. What an earlier call wrote of the same outputs is replaced. Returns
// the files by output, then in order; an output that had no tensor is listed with a count of 0.
//
// Throws InputError if the folder holds a capture or a file in the way that is not ours, or if another recording's
// tensors would be left beside these; and std::runtime_error if a stop is requested.
std::vector<SavedFile> save_tensors(TensorReader& tensors, const RecordingOptions& input,
                                    const std::filesystem::path& folder, const OnHeadway& on_headway = {});

}  // namespace camwarp
