// A recorded rig is read as the daemon that ran it read it.

#include <gtest/gtest.h>

#include "common/error.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {
namespace {

RigText ground_rig(uint32_t edition, double height_m = 1) {
  return {
      "rig.yaml",
      fmt::format("cameras: {{a: {{size: [64, 48], lens: {{file: lens.json}}, pose: {{position_m: [0, 0, {}]}}}}}}\n"
                  "outputs: {{o: {{camera: a, size: [32, 32], view: {{type: ground, metres_per_pixel: 1}}}}}}\n",
                  height_m),
      {{"lens.json", R"({"translation": [0, 0, 1], "rotation": [0.5, -0.5, 0.5, -0.5],
              "camera_intrinsic": [[50, 0, 32], [0, 50, 24], [0, 0, 1]], "camera_distortion": [0.1, 0, 0, 0, 0]})"}},
      edition};
}

TEST(RigEdition, TheFirstKeepsItsBorderAndLens) {
  const Rig first = parse_rig(ground_rig(0)), present = parse_rig(ground_rig(kRigEdition));
  EXPECT_EQ(first.outputs[0].sampling.border, Border::kReplicate);
  EXPECT_EQ(present.outputs[0].sampling.border, Border::kConstant);
  EXPECT_TRUE(first.cameras[0].model.lens.value().is_ideal());
  EXPECT_FALSE(present.cameras[0].model.lens.value().is_ideal());
}

TEST(RigEdition, OnlyTheFirstMayShowNothing) {
  EXPECT_NO_THROW(parse_rig(ground_rig(0, 0)));
  EXPECT_THROW(parse_rig(ground_rig(kRigEdition, 0)), InputError);
}

TEST(RigEdition, PortableYamlSpellsOutTheOldBorder) {
  RigText saved = ground_rig(kRigEdition);
  saved.yaml = portable_yaml(ground_rig(0));
  EXPECT_EQ(parse_rig(saved).outputs[0].sampling.border, Border::kReplicate);
}

}  // namespace
}  // namespace camwarp
