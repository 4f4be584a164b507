#include "transforms/geometry/trig.h"

#include <sleef.h>

namespace camwarp::trig {

double sin(double angle_rad) { return Sleef_cinz_sind1_u10purec(angle_rad); }
double cos(double angle_rad) { return Sleef_cinz_cosd1_u10purec(angle_rad); }
double tan(double angle_rad) { return Sleef_cinz_tand1_u10purec(angle_rad); }
// These two run for every sample of a map, so they are the quicker kind, good to 3.5 units in the last place.
double acos(double cosine) { return Sleef_cinz_acosd1_u35purec(cosine); }
double atan2(double y, double x) { return Sleef_cinz_atan2d1_u35purec(y, x); }

}  // namespace camwarp::trig
