#pragma once

#include "transforms/cpu/octet_planner.h"

namespace camwarp::cpu {

// Has the plan's batches ask for each band's new lines before that band, and splits them where the camera changes.
//
// Lines come in the band just before. If one thread runs all bands in order, those of a band that needs many come
// earlier still, so that memory works at an even pace: a ground view reads most of its lines in its middle rows.
void plan_prefetches(OctetPlan& plan, bool is_run_in_order);

}  // namespace camwarp::cpu
