#pragma once

#include <functional>

#include "selfdrive/rig/document.h"
#include "selfdrive/rig/rig.h"

// The readers of a rig file's parts. Each adds to the rig what it has read and checked.
namespace camwarp {

// The text of a calibration or model file, by the name that the rig gives it.
using FileReader = std::function<const std::string&(const std::string&)>;

void read_cameras(const Node& section, const FileReader& read_text, Rig& rig);
void read_outputs(const Node& section, const FileReader& read_text, Rig& rig);
void read_sets(const Node& section, const Node& outputs, Rig& rig);

Border default_border(ViewType type);
View read_view(const Node& node, Size size);
// Throws InputError unless the output's cameras, interpolation and side tensors can have this view.
void check_view(const Rig& rig, const RigOutput& output, const View& view);
// Gives each source the keys that its cameras have for it.
void finish_sources(const std::vector<Node::Entry>& cameras, Rig& rig);

const std::string& checked_name(const Node& where, const std::string& name);
Size read_size(const Node& node);
// One number for both axes, or [x, y]; above 0.
Vec2 read_factors(const Node& node);
// `center`, or else the middle of an image of `size`.
Vec2 read_center(const Node& parent, Size size);
double read_milliseconds(const Node& node, bool may_be_zero = false);

}  // namespace camwarp
