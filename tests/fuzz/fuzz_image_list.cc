// Lists of images, and the times in their lines and names.

#include "common/error.h"
#include "selfdrive/recordings/video/image_list.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  try {
    const std::vector<ListedImage> images = parse_image_list(as_text(data, size), "list.txt");
    require(!images.empty());
    for (size_t i = 1; i < images.size(); ++i) {
      require(images[i].index > images[i - 1].index);
      require(images[0].stamp_ns ? images[i].stamp_ns > images[i - 1].stamp_ns : !images[i].stamp_ns);
    }
  } catch (const InputError&) {
  }
  return 0;
}
