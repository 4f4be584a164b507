// The orientation in JPEG, PNG, WebP and TIFF files.

#include "selfdrive/recordings/video/exif.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  require(exif_orientation({data, size}).of({2, 3}).area() == 6);
  return 0;
}
