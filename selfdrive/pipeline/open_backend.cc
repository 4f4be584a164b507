#include "selfdrive/pipeline/open_backend.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "selfdrive/pipeline/output_planner.h"

namespace camwarp {

std::vector<WarpJob> warp_jobs(const Rig& rig) {
  std::vector<WarpJob> jobs;
  for (const RigOutput& output : rig.outputs) {
    OutputPlanner planner(rig, output);
    const PlanRequest request = planner.request();
    jobs.push_back({planner.reads(request), request.layouts, output.format});
  }
  return jobs;
}

OpenedBackend open_backend(const Rig& rig, std::string_view name, BackendOptions options) {
  options.threads = rig.settings.threads;
  if (name != "auto") return {make_backend(name, options), "asked for by name"};

  const std::vector<BackendReport> reports = rank_backends(warp_jobs(rig), options);
  const auto correct = std::ranges::count_if(reports, [](const BackendReport& r) { return r.failure.empty(); });
  for (const BackendReport& report : reports) {
    if (report.failure.empty()) {
      log_info("{} gives the reference's bytes in {:.0f} us ({})", report.name, report.warp_us, report.description);
    } else {
      log_warning("{} is ruled out: {}", report.name, report.failure);
    }
  }
  OpenedBackend opened;
  if (correct == 0) {
    opened = {make_backend("reference", options), "no other backend gives the reference's bytes here"};
  } else {
    opened = {make_backend(reports.front().name, options),
              fmt::format("the fastest of {} that give the reference's bytes, at {:.0f} us", correct,
                          reports.front().warp_us)};
  }
  log_info("chose {}: {}", opened.backend->name(), opened.note);
  return opened;
}

}  // namespace camwarp
